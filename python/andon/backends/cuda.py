"""CUDA's switches. They govern GPU products only; on the CPU float32 stays float32."""

import warnings
from typing import Literal

from .._missing import explain_missing_names

_PRECISIONS = ("highest", "high", "medium")


class _Matmul:
    __slots__ = ("precision",)

    def __init__(self) -> None:
        self.precision = "highest"

    @property
    def allow_tf32(self) -> bool:
        return self.precision != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        self.precision = "high" if allowed else "highest"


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


explain_missing_names(__name__)
