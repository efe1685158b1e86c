"""Layers that take their input size from their first call, and then become the ordinary layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from andon import Tensor
from andon.nn.parameter import (
    UninitializedBuffer,
    UninitializedParameter,
    UninitializedTensorMixin,
    is_lazy,
)

from . import batchnorm, conv, instancenorm
from .linear import Linear
from .module import Module

__all__ = [
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
    "LazyLinear",
]

_Size = int | Sequence[int]

if TYPE_CHECKING:
    _Base = Module
else:
    _Base = object


class LazyModuleMixin(_Base):
    """The first base of a module with uninitialised parameters or buffers.

    Before the first `forward`, its `initialize_parameters` gets the same arguments and must
    materialise them all. Loading a state_dict materialises them too.
    """

    #: The class that the module has from its first call on.
    cls_to_become: type[Any] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._initialize_hook = self.register_forward_pre_hook(_initialize, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(f"{self._get_name()} does not define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        return bool(self._pending())

    def _pending(self) -> dict[str, UninitializedTensorMixin]:
        members = (*self._parameters.items(), *self._buffers.items())
        return {name: t for name, t in members if isinstance(t, UninitializedTensorMixin)}

    def _own_state(self) -> dict[str, Tensor]:
        return {name: t for name, t in super()._own_state().items() if not is_lazy(t)}

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in super()._own_state().items():
            destination[prefix + name] = tensor
        # Replaces those that have values, and keeps the order.
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        for name, tensor in self._pending().items():
            given = state_dict.get(prefix + name)
            if is_lazy(given):
                del state_dict[prefix + name]
            elif isinstance(given, Tensor):
                tensor.materialize(given.shape)
            elif strict and name not in self._non_persistent_buffers_set:
                missing_keys.append(prefix + name)
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, *args, **kwargs
        )


def _initialize(module: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    module.initialize_parameters(*args, **kwargs)
    if pending := module._pending():
        raise RuntimeError(
            f"{module._get_name()}.initialize_parameters left {list(pending)} uninitialised"
        )
    vars(module).pop("_initialize_hook").remove()
    if module.cls_to_become is not None:
        module.__class__ = module.cls_to_become


class _LazyLayer(LazyModuleMixin):
    """Builds its ordinary layer with 0 for the first argument, which is the setting `_size_name`."""

    _size_name: str

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__ == __name__ and cls.__name__ in __all__:
            cls.cls_to_become = cls.__bases__[-1]

    def _build(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        for name, tensor in self._own_state().items():
            if tensor.dim() > 0:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=tensor.device, dtype=tensor.dtype))
            else:
                tensor.zero_()

    def _size_of(self, input: Tensor) -> int:
        raise NotImplementedError

    def _shape_of(self, name: str, size: int) -> tuple[int, ...]:
        raise NotImplementedError

    def reset_parameters(self) -> None:
        if getattr(self, self._size_name) > 0 and not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        size = self._size_of(input)
        loaded = {name: t.detach().clone() for name, t in self._own_state().items()}
        for name, tensor in loaded.items():
            if tensor.dim() > 0 and tensor.shape != self._shape_of(name, size):
                raise RuntimeError(
                    f"{self._get_name()}: an input of shape {list(input.shape)} needs a {name} of "
                    f"shape {list(self._shape_of(name, size))}, but {list(tensor.shape)} was loaded"
                )
        setattr(self, self._size_name, size)
        if pending := self._pending():
            for name, placeholder in pending.items():
                placeholder.materialize(self._shape_of(name, size))
            self.reset_parameters()
            for name, tensor in loaded.items():
                getattr(self, name).detach().copy_(tensor)


class LazyLinear(_LazyLayer, Linear):
    """`Linear` without `in_features`."""

    _size_name = "in_features"

    def __init__(
        self, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        self._build(out_features, bias, device, dtype)

    def _size_of(self, input: Tensor) -> int:
        return input.size(-1)

    def _shape_of(self, name: str, size: int) -> tuple[int, ...]:
        return (self.out_features, size) if name == "weight" else (self.out_features,)


class _LazyNorm(_LazyLayer):
    _size_name = "num_features"

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        self._build(eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _size_of(self, input: Tensor) -> int:
        self._check_input_dim(input)
        is_instance = isinstance(self, instancenorm._InstanceNorm)
        return input.size(0 if is_instance and input.dim() == self._input_dims[0] else 1)

    def _shape_of(self, name: str, size: int) -> tuple[int, ...]:
        return (size,)


class _LazyFilters(_LazyLayer):
    _size_name = "in_channels"

    def _size_of(self, input: Tensor) -> int:
        dims = len(self.kernel_size)
        if input.dim() not in (dims + 1, dims + 2):
            raise RuntimeError(
                f"{self._get_name()}: expected {dims + 1}D or {dims + 2}D input, "
                f"got shape {list(input.shape)}"
            )
        channels = input.size(-dims - 1)
        if channels % self.groups != 0:
            raise ValueError(
                f"{self._get_name()}: groups must divide the channels, "
                f"got {self.groups} for shape {list(input.shape)}"
            )
        return channels

    def _shape_of(self, name: str, size: int) -> tuple[int, ...]:
        if name != "weight":
            return (self.out_channels,)
        rows, columns = (size, self.out_channels) if self.transposed else (self.out_channels, size)
        return (rows, columns // self.groups, *self.kernel_size)


class _LazyConv(_LazyFilters):
    def __init__(
        self,
        out_channels: int,
        kernel_size: _Size,
        stride: _Size = 1,
        padding: str | _Size = 0,
        dilation: _Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        self._build(out_channels, *window, groups, bias, padding_mode, device, dtype)


class _LazyConvTranspose(_LazyFilters):
    def __init__(
        self,
        out_channels: int,
        kernel_size: _Size,
        stride: _Size = 1,
        padding: _Size = 0,
        output_padding: _Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: _Size = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        window = kernel_size, stride, padding, output_padding
        self._build(out_channels, *window, groups, bias, dilation, padding_mode, device, dtype)


class LazyBatchNorm1d(_LazyNorm, batchnorm.BatchNorm1d):
    """`BatchNorm1d` without `num_features`."""


class LazyBatchNorm2d(_LazyNorm, batchnorm.BatchNorm2d):
    """`BatchNorm2d` without `num_features`."""


class LazyBatchNorm3d(_LazyNorm, batchnorm.BatchNorm3d):
    """`BatchNorm3d` without `num_features`."""


class LazyInstanceNorm1d(_LazyNorm, instancenorm.InstanceNorm1d):
    """`InstanceNorm1d` without `num_features`."""


class LazyInstanceNorm2d(_LazyNorm, instancenorm.InstanceNorm2d):
    """`InstanceNorm2d` without `num_features`."""


class LazyInstanceNorm3d(_LazyNorm, instancenorm.InstanceNorm3d):
    """`InstanceNorm3d` without `num_features`."""


class LazyConv1d(_LazyConv, conv.Conv1d):
    """`Conv1d` without `in_channels`."""


class LazyConv2d(_LazyConv, conv.Conv2d):
    """`Conv2d` without `in_channels`."""


class LazyConv3d(_LazyConv, conv.Conv3d):
    """`Conv3d` without `in_channels`."""


class LazyConvTranspose1d(_LazyConvTranspose, conv.ConvTranspose1d):
    """`ConvTranspose1d` without `in_channels`."""


class LazyConvTranspose2d(_LazyConvTranspose, conv.ConvTranspose2d):
    """`ConvTranspose2d` without `in_channels`."""


class LazyConvTranspose3d(_LazyConvTranspose, conv.ConvTranspose3d):
    """`ConvTranspose3d` without `in_channels`."""
