"""Padding, resampling and rearranging images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from andon import Tensor
from andon._C import _ops

from ._common import _Size, _warn

__all__ = [
    "affine_grid",
    "channel_shuffle",
    "fold",
    "grid_sample",
    "interpolate",
    "native_channel_shuffle",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
    "upsample",
    "upsample_bilinear",
    "upsample_nearest",
]

_Scale = float | Sequence[float]

pad = _ops.pad
pixel_shuffle = _ops.pixel_shuffle
pixel_unshuffle = _ops.pixel_unshuffle
channel_shuffle = _ops.channel_shuffle
native_channel_shuffle = _ops.native_channel_shuffle


def _per_dim(input: Tensor, value: Any) -> Any:
    if value is None or isinstance(value, list | tuple):
        return value
    return [value] * (input.dim() - 2)


def interpolate(
    input: Tensor,
    size: _Size | None = None,
    scale_factor: _Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the dims after the batch and channel, to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact" or "area" for any rank; "linear" for signals; "bilinear",
    "bicubic" or "lanczos" for images; "trilinear" for volumes. `align_corners` matches the centres
    of the corner pixels instead of their outer edges. `recompute_scale_factor` rounds the size
    first, and samples by the ratio of the sizes. `antialias` widens the filter when shrinking.
    """
    sizes, factors = _per_dim(input, size), _per_dim(input, scale_factor)
    return _ops._interpolate(
        input, sizes, factors, mode, align_corners, recompute_scale_factor, antialias
    )


def upsample(
    input: Tensor,
    size: _Size | None = None,
    scale_factor: _Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The old name of `interpolate`."""
    _warn("upsample is deprecated: call interpolate")
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(
    input: Tensor, size: _Size | None = None, scale_factor: _Scale | None = None
) -> Tensor:
    """The old name of `interpolate` in its default mode."""
    _warn("upsample_nearest is deprecated: call interpolate")
    return interpolate(input, size, scale_factor)


def upsample_bilinear(
    input: Tensor, size: _Size | None = None, scale_factor: _Scale | None = None
) -> Tensor:
    """The old name of bilinear `interpolate` with `align_corners`."""
    _warn("upsample_bilinear is deprecated: call interpolate")
    return interpolate(input, size, scale_factor, "bilinear", True)


def unfold(
    input: Tensor, kernel_size: _Size, dilation: _Size = 1, padding: _Size = 0, stride: _Size = 1
) -> Tensor:
    """The patches of (N, C, H, W) images, as the columns of (N, C * kernel elements, patches)."""
    return _ops.im2col(input, kernel_size, dilation, padding, stride)


def fold(
    input: Tensor,
    output_size: _Size,
    kernel_size: _Size,
    dilation: _Size = 1,
    padding: _Size = 0,
    stride: _Size = 1,
) -> Tensor:
    """The transpose of `unfold`: images of `output_size`, in which overlapping patches add up."""
    return _ops.col2im(input, output_size, kernel_size, dilation, padding, stride)


def _number_of(name: str, value: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise ValueError(f"grid_sample: {name} must be in {choices}, got {value!r}")
    return choices.index(value)


_DEFAULT_ALIGNMENT = "align_corners defaults to False; PyTorch 1.2 and earlier took True"


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Reads images or volumes at the points of `grid`, which span them from -1 to 1, x first."""
    interpolation = _number_of("mode", mode, ("bilinear", "nearest", "bicubic"))
    padding = _number_of("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    if align_corners is None:
        _warn(f"grid_sample: {_DEFAULT_ALIGNMENT}")
    return _ops.grid_sampler(input, grid, interpolation, padding, bool(align_corners))


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which `grid_sample` applies each affine map, for a result of shape `size`."""
    if align_corners is None:
        _warn(f"affine_grid: {_DEFAULT_ALIGNMENT}")
    return _ops.affine_grid_generator(theta, size, bool(align_corners))
