"""Losses."""

from __future__ import annotations

from collections.abc import Callable

from andon import _C, Tensor
from andon._C import _ops

from .._reduction import get_enum, resolve
from ._common import _warn

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
]


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits, with classes along dim 1, against class indices or probabilities."""
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.cross_entropy_loss(input, target, weight, code, ignore_index, label_smoothing)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negated log-probability of each target class."""
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.nll_loss_nd(input, target, weight, code, ignore_index)


def _warn_if_broadcast(op: str, input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        _warn(
            f"{op}: the target size {list(target.shape)} is different to the input size "
            f"{list(input.shape)}; they are broadcast, which is rarely what is meant"
        )


def _check_same_shape(op: str, name: str, other: Tensor, input: Tensor) -> None:
    if other.shape != input.shape:
        raise ValueError(
            f"{op}: {name} must have the input's shape {list(input.shape)}, got {list(other.shape)}"
        )


def _weighted(
    loss: Callable[[Tensor, Tensor, int], Tensor],
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
) -> Tensor:
    if weight is None:
        return loss(input, target, reduction)
    _check_same_shape(loss.__name__, "weight", weight, input)
    return _C._weigh_losses(loss(input, target, get_enum("none")), weight, reduction)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference. With `weight`, the mean is a weighted one."""
    _warn_if_broadcast("mse_loss", input, target)
    code = get_enum(resolve(size_average, reduce, reduction))
    return _weighted(_ops.mse_loss, input, target, weight, code)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference. With `weight`, the mean is a weighted one."""
    _warn_if_broadcast("l1_loss", input, target)
    code = get_enum(resolve(size_average, reduce, reduction))
    return _weighted(_ops.l1_loss, input, target, weight, code)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Quadratic for differences under `beta`, and linear beyond."""
    _warn_if_broadcast("smooth_l1_loss", input, target)
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.smooth_l1_loss(input, target, code, beta)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The loss of probabilities against targets in [0, 1]."""
    _check_same_shape("binary_cross_entropy", "target", target, input)
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.binary_cross_entropy(input, target, weight, code)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, without its rounding at the extremes."""
    _check_same_shape("binary_cross_entropy_with_logits", "target", target, input)
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.binary_cross_entropy_with_logits(input, target, weight, pos_weight, code)
