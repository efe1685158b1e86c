"""Parameters and buffers that are computed from others each time they are read.

A parametrized module gets a class of its own, with a property for each such name. What the
properties compute from lives in the child `parametrizations`, a `ParametrizationList` per name.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar

import andon
from andon import Tensor
from andon.nn.modules.container import ModuleDict, ModuleList
from andon.nn.modules.module import Module
from andon.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]

_M = TypeVar("_M", bound=Module)


class _Cache(threading.local):
    #: None outside `cached`.
    values: dict[ParametrizationList, Tensor] | None = None


_cache = _Cache()


@contextmanager
def cached() -> Iterator[None]:
    """In this scope and thread, each parametrized tensor is computed only when it is first read."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _invert(step: Module, value: Any) -> Any:
    """What `step` maps to `value`. Without an inverse, the value itself."""
    if hasattr(step, "right_inverse"):
        with suppress(NotImplementedError):
            return step.right_inverse(value)
    return value


def _check_like(source: str, value: object, model: Tensor, shape: bool = True) -> None:
    if not isinstance(value, Tensor):
        raise ValueError(f"{source} must give a Tensor, got {type(value).__name__}")
    if value.dtype != model.dtype or (shape and value.shape != model.shape):
        wanted = f"{model.dtype} of shape {list(model.shape)}" if shape else str(model.dtype)
        remedy = "; register it with unsafe=True to allow that" if shape else ""
        raise ValueError(
            f"{source} must give {wanted}, got {value.dtype} of shape {list(value.shape)}{remedy}"
        )


def _register_like(owner: Module, name: str, value: Tensor, is_parameter: bool) -> None:
    if not is_parameter:
        owner.register_buffer(name, value)
    elif isinstance(value, Parameter):
        owner.register_parameter(name, value)
    else:
        owner.register_parameter(name, Parameter(value, value.requires_grad))


def _set(tensor: Tensor, value: Tensor) -> None:
    """Changes the contents and keeps the identity, which an optimizer may hold."""
    if value is not tensor:
        with andon.no_grad():
            tensor.set_(value)


class ParametrizationList(ModuleList):
    """Modules that are applied in turn to the stored tensor `original`.

    If the first one's `right_inverse` gives several tensors, they are `original0`, `original1`...
    """

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if len(modules) == 0:
            raise ValueError("ParametrizationList needs at least one module")
        super().__init__(modules)
        self.unsafe = unsafe
        before = original.detach()
        is_parameter = isinstance(original, Parameter)
        stored = self._invert_all(original)
        self.is_tensor = isinstance(stored, Tensor)
        if self.is_tensor:
            self.ntensors = 1
            _check_like("right_inverse", stored, original, shape=False)
            _set(original, stored)
            _register_like(self, "original", original, is_parameter)
        elif isinstance(stored, Sequence) and all(isinstance(part, Tensor) for part in stored):
            self.ntensors = len(stored)
            for name, part in zip(self._names(), stored, strict=True):
                part = part.detach().requires_grad_(original.requires_grad)
                _register_like(self, name, part, is_parameter)
        else:
            raise ValueError(
                f"right_inverse must give a Tensor or a sequence of them, got {stored!r:.80}"
            )
        try:
            if not unsafe:
                _check_like("a parametrization", self(), before)
        except Exception:
            if self.is_tensor:
                _set(original, before)
            raise

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def _invert_all(self, value: Any) -> Any:
        with andon.no_grad():
            for step in reversed(list(self)):
                value = _invert(step, value)
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Changes what is stored, so that `value` is computed from it."""
        stored: Any = value
        with andon.no_grad():
            for step in reversed(list(self)):
                if not hasattr(step, "right_inverse"):
                    raise RuntimeError(
                        f"cannot assign: the parametrization {step._get_name()} has no right_inverse"
                    )
                stored = step.right_inverse(stored)
        parts = [stored] if self.is_tensor else stored
        if not isinstance(parts, Sequence) or len(parts) != self.ntensors:
            raise ValueError(f"right_inverse must give {self.ntensors} tensors, got {stored!r:.80}")
        pairs = list(zip((getattr(self, name) for name in self._names()), parts, strict=True))
        for original, part in pairs:
            _check_like("right_inverse", part, original, shape=False)
        for original, part in pairs:
            _set(original, part)

    def forward(self) -> Tensor:
        first, *rest = self
        value: Tensor = first(*(getattr(self, name) for name in self._names()))
        for step in rest:
            value = step(value)
        return value


def _refuse_pickling(module: Module) -> NoReturn:
    raise RuntimeError(
        f"{module._get_name()} is parametrized and cannot be pickled; save its state_dict()"
    )


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    # The copy gets its own class, so that a later change to either leaves the other alone.
    twin = memo[id(module)] = object.__new__(type_before_parametrizations(module))
    vars(twin).update(copy.deepcopy(vars(module), memo))
    _give_own_class(twin)
    for name in module.parametrizations:
        _add_property(twin, name)
    return twin


def _give_own_class(module: Module) -> None:
    cls = type(module)
    members: dict[str, Any] = {"__getstate__": _refuse_pickling, "__module__": __name__}
    if not hasattr(cls, "__deepcopy__"):
        members["__deepcopy__"] = _deep_copy
    object.__setattr__(module, "__class__", type(f"Parametrized{cls.__name__}", (cls,), members))


def _add_property(module: Module, name: str) -> None:
    def read(self: Module) -> Tensor:
        steps = self.parametrizations[name]
        values = {} if _cache.values is None else _cache.values
        if steps not in values:
            values[steps] = steps()
        return values[steps]

    def write(self: Module, value: Tensor) -> None:
        self.parametrizations[name].right_inverse(value)

    setattr(type(module), name, property(read, write))


def _install(module: Module, name: str, steps: ParametrizationList) -> None:
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
        _give_own_class(module)
    if name in module._parameters or name in module._buffers:
        delattr(module, name)
    _add_property(module, name)
    module.parametrizations[name] = steps


def register_parametrization(
    module: _M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _M:
    """Makes a parameter or buffer read as `parametrization` of what it was.

    If the parametrization has a method `right_inverse`, the tensor keeps its present value and can
    be assigned to. Unless `unsafe`, it must keep the tensor's shape and dtype.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        steps = module.parametrizations[tensor_name]
        if not unsafe:
            present = getattr(module, tensor_name)
            _check_like("a parametrization", parametrization(present), present)
            _check_like("right_inverse", _invert(parametrization, present), present)
        steps.append(parametrization)
        steps.unsafe |= unsafe
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None:
        raise ValueError(f"{module._get_name()} has no parameter or buffer '{tensor_name}'")
    _install(module, tensor_name, ParametrizationList([parametrization], original, unsafe))
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor, or any, of the module has a parametrization."""
    table = getattr(module, "parametrizations", None)
    if not isinstance(table, ModuleDict):
        return False
    return len(table) > 0 if tensor_name is None else tensor_name in table


def remove_parametrizations(module: _M, tensor_name: str, leave_parametrized: bool = True) -> _M:
    """Makes the tensor a plain one again, with its computed value or else its stored one."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"'{tensor_name}' of {module._get_name()} has no parametrization")
    steps = module.parametrizations[tensor_name]
    if steps.is_tensor:
        plain = steps.original
        if leave_parametrized:
            with andon.no_grad():
                _set(plain, getattr(module, tensor_name))
    elif leave_parametrized:
        model = steps.original0
        plain = getattr(module, tensor_name).detach()
        plain = Parameter(plain, model.requires_grad) if isinstance(model, Parameter) else plain
    else:
        raise ValueError(
            f"'{tensor_name}' is computed from {steps.ntensors} tensors, "
            "so leave_parametrized must be True"
        )
    base = type_before_parametrizations(module)
    delattr(type(module), tensor_name)
    del module.parametrizations[tensor_name]
    _register_like(module, tensor_name, plain, isinstance(plain, Parameter))
    if not is_parametrized(module):
        del module.parametrizations
        object.__setattr__(module, "__class__", base)
    return module


def type_before_parametrizations(module: _M) -> type[_M]:
    """The class that the module was made as."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def transfer_parametrizations_and_params(
    from_module: Module, to_module: _M, tensor_name: str | None = None
) -> _M:
    """Gives `to_module` the very parametrizations and stored tensors of one tensor, or of all."""
    if not is_parametrized(from_module):
        return to_module
    for name in list(from_module.parametrizations) if tensor_name is None else [tensor_name]:
        source = from_module.parametrizations[name]
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(getattr(from_module, name).detach()))
        for step in source:
            register_parametrization(to_module, name, step, unsafe=source.unsafe)
        for stored in source._names():
            setattr(to_module.parametrizations[name], stored, getattr(source, stored))
    return to_module
