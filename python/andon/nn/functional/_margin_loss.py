"""The losses that ask for a margin between scores or distances."""

from __future__ import annotations

from collections.abc import Callable

from andon import _C, Tensor
from andon._C import _ops

from .._reduction import get_enum, resolve

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`."""
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.margin_ranking_loss(input1, input2, target, margin, code)


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The distance x where the target is 1, and `max(0, margin - x)` where it is -1."""
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.hinge_embedding_loss(input, target, margin, code)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cos` where the target is 1, and `max(0, cos - margin)` where it is -1."""
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.cosine_embedding_loss(input1, input2, target, margin, code)


def _check_multi_margin(p: int, weight: Tensor | None) -> None:
    if p not in (1, 2):
        raise ValueError(f"multi_margin_loss: p must be 1 or 2, got {p}")
    if weight is not None and weight.dim() != 1:
        raise ValueError(
            f"multi_margin_loss: weight must be a vector, got shape {list(weight.shape)}"
        )


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far the target class's score is from leading each other one by `margin`."""
    _check_multi_margin(p, weight)
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.multi_margin_loss(input, target, p, margin, weight, code)


def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`multi_margin_loss` for all the classes that a row of `target` lists before its first -1."""
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.multilabel_margin_loss(input, target, code)


def _check_triplet_margin(margin: float) -> None:
    if margin <= 0:
        raise ValueError(f"triplet_margin_loss: margin must be positive, got {margin}")


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far `negative` is from lying `margin` further from `anchor` than `positive` does.

    With `swap`, it is measured from the nearer of those two.
    """
    _check_triplet_margin(margin)
    code = get_enum(resolve(size_average, reduce, reduction))
    return _ops.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, code)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_loss` under any distance."""
    _check_triplet_margin(margin)
    distance = _ops.pairwise_distance if distance_function is None else distance_function
    code = get_enum(reduction)
    return _C._triplet_loss(anchor, positive, negative, distance, margin, bool(swap), code)
