"""This thread's autocast settings. Without a device type they concern CUDA, as in PyTorch."""

import threading
from typing import Any

from . import _C
from ._types import dtype as DType


class _Local(threading.local):
    cache_enabled = True


_local = _Local()


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    return _C._autocast_enabled(device_type)


def set_autocast_enabled(device_type: str | bool, enabled: Any = None) -> None:
    if isinstance(device_type, bool) and enabled is None:
        device_type, enabled = "cuda", device_type
    _C._set_autocast_enabled(device_type, enabled)  # type: ignore[arg-type]


def get_autocast_dtype(device_type: str) -> DType:
    return _C._autocast_dtype(device_type)


def set_autocast_dtype(device_type: str, dtype: DType) -> None:
    _C._set_autocast_dtype(device_type, dtype)


def is_autocast_cpu_enabled() -> bool:
    return is_autocast_enabled("cpu")


def set_autocast_cpu_enabled(enabled: bool) -> None:
    set_autocast_enabled("cpu", enabled)


def get_autocast_cpu_dtype() -> DType:
    return get_autocast_dtype("cpu")


def set_autocast_cpu_dtype(dtype: DType) -> None:
    set_autocast_dtype("cpu", dtype)


def get_autocast_gpu_dtype() -> DType:
    return get_autocast_dtype("cuda")


def is_autocast_cache_enabled() -> bool:
    """Whether casts of weights may be kept. andon never keeps one, so none can be stale."""
    return _local.cache_enabled


def set_autocast_cache_enabled(enabled: bool) -> None:
    _local.cache_enabled = enabled


def clear_autocast_cache() -> None:
    """Drops the kept casts of weights, of which there are none."""
