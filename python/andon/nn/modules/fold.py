"""Layers between images and their patches."""

from __future__ import annotations

from collections.abc import Sequence

from andon import Tensor
from andon.nn import functional as F

from .module import Module

__all__ = ["Fold", "Unfold"]

_Size = int | Sequence[int]


class _Patches(Module):
    def __init__(
        self, kernel_size: _Size, dilation: _Size = 1, padding: _Size = 0, stride: _Size = 1
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.dilation = dilation
        self.padding = padding
        self.stride = stride

    def extra_repr(self) -> str:
        return ", ".join(self._settings("kernel_size", "dilation", "padding", "stride"))


class Unfold(_Patches):
    """The patches of (N, C, H, W) images, as the columns of (N, C * kernel elements, patches)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(_Patches):
    """The transpose of `Unfold`: images of `output_size`, in which overlapping patches add up."""

    def __init__(
        self,
        output_size: _Size,
        kernel_size: _Size,
        dilation: _Size = 1,
        padding: _Size = 0,
        stride: _Size = 1,
    ) -> None:
        super().__init__(kernel_size, dilation, padding, stride)
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.dilation, self.padding, self.stride
        return F.fold(input, self.output_size, *window)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, {super().extra_repr()}"
