"""Lookups."""

from __future__ import annotations

from andon import Tensor
from andon._C import _ops

__all__ = ["embedding", "one_hot"]

one_hot = _ops.one_hot


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. `max_norm` first rescales those rows in place."""
    if max_norm is not None:
        _ops.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    padding = -1 if padding_idx is None else _padding_row(padding_idx, weight.size(0))
    return _ops.embedding(weight, input, padding, scale_grad_by_freq, sparse)


def _padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise AssertionError(
            f"embedding: padding_idx must be in [{-rows}, {rows - 1}], got {padding_idx}"
        )
    return padding_idx % rows
