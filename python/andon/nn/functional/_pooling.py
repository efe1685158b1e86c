"""Pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from andon import Tensor
from andon._C import _ops

from ._common import _Size

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "max_pool1d",
    "max_pool2d",
]

avg_pool1d = _ops.avg_pool1d
avg_pool2d = _ops.avg_pool2d
adaptive_avg_pool1d = _ops.adaptive_avg_pool1d


def max_pool1d(
    input: Tensor,
    kernel_size: _Size,
    stride: _Size | None = None,
    padding: _Size = 0,
    dilation: _Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and with `return_indices` its position."""
    pool = _ops.max_pool1d_with_indices if return_indices else _ops.max_pool1d
    return pool(input, kernel_size, () if stride is None else stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: Tensor,
    kernel_size: _Size,
    stride: _Size | None = None,
    padding: _Size = 0,
    dilation: _Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and with `return_indices` its position."""
    pool = _ops.max_pool2d_with_indices if return_indices else _ops.max_pool2d
    return pool(input, kernel_size, () if stride is None else stride, padding, dilation, ceil_mode)


def _output_size(input: Tensor, size: int | Sequence[int | None]) -> _Size:
    """None stands for the input's size."""
    if not isinstance(size, Sequence):
        return size
    return [input.size(i - len(size)) if n is None else n for i, n in enumerate(size)]


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Averages over windows chosen to give `output_size`."""
    return _ops.adaptive_avg_pool2d(input, _output_size(input, output_size))


def adaptive_max_pool1d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """The largest element of windows chosen to give `output_size`."""
    values, indices = _ops.adaptive_max_pool1d(input, _output_size(input, output_size))
    return (values, indices) if return_indices else values


def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """The largest element of windows chosen to give `output_size`."""
    values, indices = _ops.adaptive_max_pool2d(input, _output_size(input, output_size))
    return (values, indices) if return_indices else values
