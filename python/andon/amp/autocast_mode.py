"""Blocks in which products and convolutions take half precision, and losses float32."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar, cast

from .. import _autocast_state as state
from .. import cuda
from .._dtypes import bfloat16, float16, float64
from .._tensor import Tensor
from .._types import device
from .._types import dtype as DType

_F = TypeVar("_F", bound=Callable[..., Any])


def is_autocast_available(device_type: str) -> bool:
    return device_type in ("cpu", "cuda")


def _checked_type(op: str, device_type: str) -> str:
    if not isinstance(device_type, str):
        raise ValueError(f"{op}: device_type must be a str such as 'cpu', got {device_type!r}")
    return device(device_type).type


class autocast:
    """Inside the block or the decorated function, each op casts its tensors to the dtype it suits.

    `dtype` is the lower precision: bfloat16 by default on the CPU, or float16.
    """

    def __init__(
        self,
        device_type: str,
        dtype: DType | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self.device = _checked_type("autocast", device_type)
        if dtype is not None and not isinstance(dtype, DType):
            raise TypeError(f"autocast: dtype must be a dtype, got {dtype!r}")
        self.fast_dtype = dtype or state.get_autocast_dtype(self.device)
        if enabled and self.device == "cuda" and not cuda.is_available():
            warnings.warn("autocast: CUDA is not available, so autocast stays off", stacklevel=2)
            enabled = False
        if enabled and self.fast_dtype not in (bfloat16, float16):
            warnings.warn(
                f"autocast: dtype must be bfloat16 or float16, got {dtype}, so autocast stays off",
                stacklevel=2,
            )
            enabled = False
        self._enabled = bool(enabled)
        self._cache_enabled = (
            state.is_autocast_cache_enabled() if cache_enabled is None else cache_enabled
        )
        self._previous: list[tuple[bool, DType, bool]] = []

    def _apply(self, enabled: bool, dtype: DType, cache_enabled: bool) -> None:
        if dtype.is_floating_point:
            state.set_autocast_dtype(self.device, dtype)
        state.set_autocast_enabled(self.device, enabled)
        state.set_autocast_cache_enabled(cache_enabled)

    def __enter__(self) -> Self:
        self._previous.append(_settings(self.device))
        self._apply(self._enabled, self.fast_dtype, self._cache_enabled)
        return self

    def __exit__(self, *exception: object) -> None:
        self._apply(*self._previous.pop())

    def __call__(self, function: _F) -> _F:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            # A block of its own, since the function may run on several threads.
            with autocast(self.device, self.fast_dtype, self._enabled, self._cache_enabled):
                return function(*args, **kwargs)

        return cast("_F", call)


def _settings(device_type: str) -> tuple[bool, DType, bool]:
    return (
        state.is_autocast_enabled(device_type),
        state.get_autocast_dtype(device_type),
        state.is_autocast_cache_enabled(),
    )


def _cast_tensors(value: Any, device_type: str, dtype: DType) -> Any:
    if isinstance(value, Tensor):
        is_narrow = value.is_floating_point() and value.dtype != float64
        return value.to(dtype) if is_narrow and value.device.type == device_type else value
    if isinstance(value, Mapping):
        return {key: _cast_tensors(item, device_type, dtype) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_cast_tensors(item, device_type, dtype) for item in value)
    return value


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: DType | None = None
) -> Any:
    """For a `Function.forward`: notes the autocast settings for `custom_bwd`.

    With `cast_inputs`, a call under autocast has its tensors cast to that and runs with it off.
    """
    device_type = _checked_type("custom_fwd", device_type)
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        enabled, ctx._dtype, _ = _settings(device_type)
        ctx._fwd_used_autocast = enabled and cast_inputs is None
        if not enabled or cast_inputs is None:
            return fwd(ctx, *args, **kwargs)
        with autocast(device_type, enabled=False):
            args, kwargs = _cast_tensors((args, kwargs), device_type, cast_inputs)
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """For a `Function.backward`: runs it with the autocast settings that `custom_fwd` noted."""
    device_type = _checked_type("custom_bwd", device_type)
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with autocast(device_type, ctx._dtype, ctx._fwd_used_autocast):
            return bwd(ctx, *grads)

    return backward
