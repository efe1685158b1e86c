"""How each schema type is spelled, defaulted, saved and unboxed in C++."""

from __future__ import annotations

from dataclasses import dataclass

from .schema import Op, SchemaError, Value


@dataclass(frozen=True)
class CppType:
    param: str
    value_type: str  # The enumerator of ValueType.
    member: str  # The member of Argument.
    saved: str = ""  # The owning type that a node keeps, if it is not `param`.


TYPES = {
    "Tensor": CppType("const Tensor&", "Tensor", "tensor"),
    "Tensor[]": CppType("TensorList", "TensorList", "tensors"),
    "Tensor?[]": CppType("TensorList", "OptionalTensorList", "tensors"),
    "Scalar": CppType("Scalar", "Scalar", "scalar"),
    "int": CppType("int64_t", "Int", "integer"),
    "int[]": CppType("IntArrayRef", "IntList", "integers", "Shape"),
    "float": CppType("double", "Float", "real"),
    "float[]": CppType("ArrayRef<double>", "FloatList", "reals"),
    "bool": CppType("bool", "Bool", "boolean"),
    "bool[]": CppType("std::array<bool, {size}>", "BoolList", "integers"),
    "str": CppType("std::string_view", "String", "string", "std::string"),
    "ScalarType": CppType("ScalarType", "Dtype", "dtype"),
    "Device": CppType("Device", "Device", "device"),
    "Layout": CppType("Layout", "Layout", ""),
    "MemoryFormat": CppType("MemoryFormat", "MemoryFormat", "memory_format"),
    "Generator": CppType("Generator", "Generator", "generator"),
    "TensorOptions": CppType("TensorOptions", "", ""),
}

CONSTANTS = {
    "None": "std::nullopt",
    "True": "true",
    "False": "false",
    "contiguous_format": "MemoryFormat::Contiguous",
    "long": "kInt64",
}

# What `TensorOptions` stands for in Python and in ATen's signatures.
OPTION_PARAMS = tuple(
    Value(name, type_name, optional=True, default="None", keyword_only=True)
    for name, type_name in (
        ("dtype", "ScalarType"),
        ("layout", "Layout"),
        ("device", "Device"),
        ("pin_memory", "bool"),
        ("requires_grad", "bool"),
    )
)


def lookup(value: Value) -> CppType:
    if value.type not in TYPES:
        raise SchemaError(f"'{value.name}' has the unknown type {value.type}")
    return TYPES[value.type]


def flat_params(op: Op) -> list[Value]:
    """The parameters as Python sees them."""
    return [q for p in op.params for q in (OPTION_PARAMS if p.type == "TensorOptions" else (p,))]


def param_type(value: Value) -> str:
    plain = lookup(value).param.format(size=value.size)
    if not value.optional or value.type == "Tensor":
        return plain
    if value.type == "int[]":
        return "OptionalIntArrayRef"
    return (
        f"const std::optional<{plain}>&" if value.type == "Generator" else f"std::optional<{plain}>"
    )


def saved_type(value: Value) -> str:
    plain = lookup(value).saved or lookup(value).param.format(size=value.size)
    return f"std::optional<{plain}>" if value.optional else plain


def default_of(value: Value) -> str | None:
    if value.type == "TensorOptions":
        return "{}"
    text = value.default
    if text is None:
        return None
    if value.type == "Tensor":
        return "{}"
    if value.type == "int[]" and text != "None":
        numbers = text[1:-1] if text.startswith("[") else ", ".join([text] * max(value.size, 1))
        return "{" + numbers + "}"
    return CONSTANTS.get(text, text.replace("'", '"'))


def result_type(op: Op) -> str:
    if not op.results:
        return "void"
    if len(op.results) > 1:
        return f"std::tuple<{', '.join('Tensor' for _ in op.results)}>"
    kind = op.results[0].type
    return {"Tensor": "Tensor", "Tensor[]": "std::vector<Tensor>"}.get(kind) or TYPES[kind].param


def declare(params: tuple[Value, ...] | list[Value], defaults: bool) -> list[str]:
    """Parameter declarations. C++ allows defaults only on a trailing run."""
    declared: list[str] = []
    for param in reversed(params):
        default = default_of(param) if defaults else None
        defaults = default is not None
        declared.insert(
            0, f"{param_type(param)} {param.name}" + (f" = {default}" if default else "")
        )
    return declared
