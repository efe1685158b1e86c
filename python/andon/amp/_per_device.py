"""The older spellings, which name the device in the module's path: `cpu.amp` and `cuda.amp`."""

from typing import Any

from .._types import dtype as DType
from . import GradScaler, autocast


def classes_for(device_type: str, default_dtype: DType) -> tuple[type[Any], type[Any]]:
    class Autocast(autocast):
        def __init__(
            self, enabled: bool = True, dtype: DType = default_dtype, cache_enabled: bool = True
        ) -> None:
            super().__init__(device_type, dtype, enabled, cache_enabled)

    class Scaler(GradScaler):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(device_type, *args, **kwargs)

    for made, name in ((Autocast, "autocast"), (Scaler, "GradScaler")):
        made.__module__ = f"andon.{device_type}.amp"
        made.__name__ = made.__qualname__ = name
    return Autocast, Scaler
