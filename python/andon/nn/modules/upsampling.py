"""Layers that resize."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from andon import Tensor
from andon.nn import functional as F

from .module import Module

__all__ = ["Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d"]

_Size = int | Sequence[int]
_Scale = float | Sequence[float]


class Upsample(Module):
    """Resizes the dims after the batch and channel, as `functional.interpolate` does."""

    # Old pickles lack it.
    recompute_scale_factor: bool | None = None

    def __init__(
        self,
        size: _Size | None = None,
        scale_factor: _Scale | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.name = type(self).__name__
        self.size = size
        self.scale_factor: Any = None
        if isinstance(scale_factor, Sequence):
            self.scale_factor = tuple(map(float, scale_factor))
        elif scale_factor:
            self.scale_factor = float(scale_factor)
        self.mode = mode
        self.align_corners = align_corners
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        method = self.mode, self.align_corners, self.recompute_scale_factor
        return F.interpolate(input, self.size, self.scale_factor, *method)

    def extra_repr(self) -> str:
        (target,) = self._settings("size" if self.scale_factor is None else "scale_factor")
        return f"{target}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """`Upsample` that repeats pixels."""

    def __init__(self, size: _Size | None = None, scale_factor: _Scale | None = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """Bilinear `Upsample` with `align_corners`."""

    def __init__(self, size: _Size | None = None, scale_factor: _Scale | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)
