"""CUDA's switches. They govern GPU products only; on the CPU float32 stays float32."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal

from .._missing import explain_missing_names
from ..nn.attention import SDPBackend as SDPBackend
from ..nn.attention import _enabled, sdpa_kernel

_PRECISIONS = ("highest", "high", "medium")


class _Matmul:
    __slots__ = (
        "allow_bf16_reduced_precision_reduction",
        "allow_fp16_reduced_precision_reduction",
        "precision",
    )

    def __init__(self) -> None:
        self.allow_bf16_reduced_precision_reduction = True
        self.allow_fp16_reduced_precision_reduction = True
        self.precision = "highest"

    @property
    def allow_tf32(self) -> bool:
        return self.precision != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        self.precision = "high" if allowed else "highest"

    @property
    def fp32_precision(self) -> str:
        return "tf32" if self.allow_tf32 else "ieee"

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("ieee", "tf32", "none"):
            raise RuntimeError(f"fp32_precision: expected ieee, tf32 or none, got {precision!r}")
        self.allow_tf32 = precision == "tf32"


matmul = _Matmul()


def is_built() -> bool:
    return False


def get_float32_matmul_precision() -> str:
    return matmul.precision


def set_float32_matmul_precision(precision: Literal["highest", "high", "medium"]) -> None:
    """The least precision that float32 products may use. The CPU always uses the highest."""
    if precision in _PRECISIONS:
        matmul.precision = precision
    else:
        warnings.warn(
            f"set_float32_matmul_precision: expected one of {_PRECISIONS}, got {precision!r}",
            stacklevel=2,
        )


def _switch(backend: SDPBackend) -> tuple[Callable[[bool], None], Callable[[], bool]]:
    def enable(enabled: bool) -> None:
        _enabled[backend] = bool(enabled)

    return enable, lambda: _enabled[backend]


enable_math_sdp, math_sdp_enabled = _switch(SDPBackend.MATH)
enable_flash_sdp, flash_sdp_enabled = _switch(SDPBackend.FLASH_ATTENTION)
enable_mem_efficient_sdp, mem_efficient_sdp_enabled = _switch(SDPBackend.EFFICIENT_ATTENTION)
enable_cudnn_sdp, cudnn_sdp_enabled = _switch(SDPBackend.CUDNN_ATTENTION)


def sdp_kernel(
    enable_flash: bool = True,
    enable_math: bool = True,
    enable_mem_efficient: bool = True,
    enable_cudnn: bool = True,
) -> AbstractContextManager[None]:
    """The older spelling of `nn.attention.sdpa_kernel`."""
    wanted = {
        SDPBackend.FLASH_ATTENTION: enable_flash,
        SDPBackend.MATH: enable_math,
        SDPBackend.EFFICIENT_ATTENTION: enable_mem_efficient,
        SDPBackend.CUDNN_ATTENTION: enable_cudnn,
    }
    return sdpa_kernel([backend for backend in wanted if wanted[backend]])


explain_missing_names(__name__)
