"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self, cast

import andon
from andon import _C, Tensor

__all__ = [
    "Buffer",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "UninitializedTensorMixin",
    "is_lazy",
]


class _ParameterType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return super().__instancecheck__(instance) or (
            cls is Parameter and isinstance(instance, Tensor) and "_is_param" in vars(instance)
        )


class Parameter(Tensor, metaclass=_ParameterType):
    """A leaf tensor that a module lists in `parameters()`. It shares the memory of `data`.

    Ops on it give plain tensors. If `data` is of a subclass that overrides them, the result stays
    in that class, and only counts as a `Parameter` for `isinstance`.
    """

    __torch_function__: Any = _C._disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        if data is None:
            data = andon.empty(0)
        if not (isinstance(data, Tensor) and _C._is_tensor_like(data)):
            return Tensor._make_subclass(cls, data, requires_grad)
        marked = data.detach().requires_grad_(requires_grad)
        if type(marked) is not type(data):
            raise RuntimeError(
                f"Parameter: detach() must keep the class {type(data).__name__}, "
                f"got {type(marked).__name__}"
            )
        vars(marked)["_is_param"] = True
        return cast("Parameter", marked)

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        twin = memo[id(self)] = type(self)(self.detach().clone(), self.requires_grad)
        return twin

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        from andon import _utils

        arguments: tuple[Any, ...] = (self.data, self.requires_grad, OrderedDict())
        if self.__dict__:
            return _utils._rebuild_parameter_with_state, (*arguments, self.__dict__)
        return _utils._rebuild_parameter, arguments

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()


_C._set_parameter_class(Parameter)


class _BufferType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and getattr(instance, "_is_buffer", False)


class Buffer(metaclass=_BufferType):
    """Marks a tensor so that assigning it to a module calls `register_buffer`.

    The result is a plain tensor over the same memory.
    """

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        if data is None:
            data = andon.empty(0)
        marked = data.detach().requires_grad_(data.requires_grad)
        vars(marked).update(persistent=persistent, _is_buffer=True)
        return marked


# What an uninitialised tensor allows: conversions, which keep it so, attributes and a few questions.
_CONVERSIONS = ("to", "cpu", "cuda", "float", "double", "half", "bfloat16")
_QUESTIONS = (
    "__get__",
    "__set__",
    "__hash__",
    "size",
    "dim",
    "is_floating_point",
    "requires_grad_",
)


class UninitializedTensorMixin(Tensor):
    """A placeholder with a dtype and a device, and no shape until `materialize`."""

    cls_to_become: type[Tensor]

    def __new__(cls, requires_grad: bool = False, device: Any = None, dtype: Any = None) -> Self:
        return Tensor._make_subclass(cls, andon.empty(0, device=device, dtype=dtype), requires_grad)

    def materialize(self, shape: Sequence[int], device: Any = None, dtype: Any = None) -> None:
        """Turns this very object into an ordinary one of that shape, with arbitrary values."""
        self.data = andon.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    @property
    def shape(self) -> NoReturn:
        raise RuntimeError(f"{self} has no shape yet: call its module once, or load a state_dict")

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name not in _CONVERSIONS and name not in _QUESTIONS:
            raise ValueError(
                f"{name}: got an uninitialized parameter or buffer; "
                "call its module once, or load a state_dict"
            )
        result = _C._disabled_torch_function_impl(func, types, args, kwargs)
        if name in _CONVERSIONS and is_lazy(args[0]) and result is not args[0]:
            return cls(result.requires_grad, result.device, result.dtype)
        return result

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(self.requires_grad, self.device, self.dtype)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __format__(self, spec: str) -> str:
        return repr(self)


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter whose shape its module has yet to learn. An optimizer may already hold it."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Self:
        return super().__new__(cls, requires_grad, device, dtype)


class UninitializedBuffer(UninitializedTensorMixin):
    """A buffer whose shape its module has yet to learn."""

    cls_to_become = Tensor

    def __new__(
        cls,
        requires_grad: bool = False,
        device: Any = None,
        dtype: Any = None,
        persistent: bool = True,
    ) -> Self:
        marked = super().__new__(cls, requires_grad, device, dtype)
        vars(marked).update(persistent=persistent, _is_buffer=True)
        return marked


def is_lazy(param: object) -> bool:
    """Whether this is an uninitialised parameter or buffer."""
    return isinstance(param, UninitializedTensorMixin)
