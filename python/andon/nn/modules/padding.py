"""Padding layers. `padding` holds the amounts before and after each dim, the last dim first."""

from __future__ import annotations

from collections.abc import Sequence

from andon import Tensor
from andon.nn import functional as F

from .module import Module
from .utils import _ntuple

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]

_Size = int | Sequence[int]


class _PadNd(Module):
    _dims: int
    _mode: str

    def __init__(self, padding: _Size) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._dims)(padding)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: _Size, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return ", ".join(self._settings("padding", "value"))


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: _Size) -> None:
        super().__init__(padding, 0.0)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ReflectionPadNd(_PadNd):
    _mode = "reflect"


class _ReplicationPadNd(_PadNd):
    _mode = "replicate"


class _CircularPadNd(_PadNd):
    _mode = "circular"

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() - self._dims not in (1, 2):
            raise ValueError(
                f"{self._get_name()}: input must be {self._dims + 1}-D or {self._dims + 2}-D, "
                f"got shape {list(input.shape)}"
            )
        return super().forward(input)


class ConstantPad1d(_ConstantPadNd):
    """Widens the last dim with `value`."""

    _dims = 1


class ConstantPad2d(_ConstantPadNd):
    """Widens the last two dims with `value`."""

    _dims = 2


class ConstantPad3d(_ConstantPadNd):
    """Widens the last three dims with `value`."""

    _dims = 3


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Widens the last dim with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Widens the last two dims with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Widens the last three dims with zeros."""


class ReflectionPad1d(_ReflectionPadNd):
    """Widens the last dim with the mirror image of what lies inside each edge."""

    _dims = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Widens the last two dims with the mirror image of what lies inside each edge."""

    _dims = 2


class ReflectionPad3d(_ReflectionPadNd):
    """Widens the last three dims with the mirror image of what lies inside each edge."""

    _dims = 3


class ReplicationPad1d(_ReplicationPadNd):
    """Widens the last dim with copies of the edges."""

    _dims = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Widens the last two dims with copies of the edges."""

    _dims = 2


class ReplicationPad3d(_ReplicationPadNd):
    """Widens the last three dims with copies of the edges."""

    _dims = 3


class CircularPad1d(_CircularPadNd):
    """Widens the last dim with what lies at the opposite edge."""

    _dims = 1


class CircularPad2d(_CircularPadNd):
    """Widens the last two dims with what lies at the opposite edge."""

    _dims = 2


class CircularPad3d(_CircularPadNd):
    """Widens the last three dims with what lies at the opposite edge."""

    _dims = 3
