"""Dropout."""

from __future__ import annotations

from andon import Tensor
from andon._C import _ops

from ._common import _warn

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]


def _check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be in [0, 1], got {p}")


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability `p`, and scales the rest by `1 / (1 - p)`."""
    _check_probability(p)
    return (_ops.dropout_ if inplace else _ops.dropout)(input, p, training)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an (N, C, L) or (C, L) input."""
    if input.dim() == 2:
        return dropout2d(input.unsqueeze(0), p, training, inplace).squeeze(0)
    if input.dim() != 3:
        raise RuntimeError(
            f"dropout1d: the input must have 2 or 3 dims, got shape {list(input.shape)}"
        )
    return dropout2d(input, p, training, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels. The first two dims are always the batch and the channel."""
    _check_probability(p)
    return (_ops.feature_dropout_ if inplace else _ops.feature_dropout)(input, p, training)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an (N, C, D, H, W) or (C, D, H, W) input."""
    if input.dim() == 5:
        return dropout2d(input, p, training, inplace)
    if input.dim() != 4:
        _warn(
            f"dropout3d: an input without 4 or 5 dims is deprecated, got shape {list(input.shape)}; "
            "its first dim is taken as the channels"
        )
    return dropout2d(input.unsqueeze(0), p, training, inplace).squeeze(0)


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """The dropout that keeps the mean and variance of `selu` outputs."""
    _check_probability(p)
    return (_ops.alpha_dropout_ if inplace else _ops.alpha_dropout)(input, p, training)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels."""
    _check_probability(p)
    drop = _ops.feature_alpha_dropout_ if inplace else _ops.feature_alpha_dropout
    return drop(input, p, training)
