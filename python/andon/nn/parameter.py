"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, cast

import andon
from andon import _C, Tensor

__all__ = ["Buffer", "Parameter"]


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
