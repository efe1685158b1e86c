"""Lookup tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import andon
from andon import Tensor
from andon.nn import functional as F
from andon.nn import init
from andon.nn.parameter import Parameter

from ..functional._embedding import _padding_row
from .module import Module

__all__ = ["Embedding", "EmbeddingBag"]


def _sizes_of(embeddings: Tensor) -> Sequence[int]:
    if embeddings.dim() != 2:
        raise AssertionError(
            f"from_pretrained: the table must have 2 dims, got shape {list(embeddings.shape)}"
        )
    return embeddings.shape


class _Table(Module):
    """A learned vector for each index. The row `padding_idx` starts at 0 and is not trained."""

    weight: Tensor

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if sparse:
            raise NotImplementedError(
                f"{self._get_name()}: andon has no sparse gradients; use sparse=False"
            )
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = (
            None if padding_idx is None else _padding_row(padding_idx, num_embeddings)
        )
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        shape = (num_embeddings, embedding_dim)
        if _weight is None:
            self.weight = Parameter(andon.empty(shape, device=device, dtype=dtype), not _freeze)
            self.reset_parameters()
        elif _weight.shape == shape:
            self.weight = Parameter(_weight, not _freeze)
        else:
            raise AssertionError(
                f"{self._get_name()}: the weight must have shape {list(shape)}, "
                f"got {list(_weight.shape)}"
            )

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx].zero_()

    def _describe(self, **usual: object) -> str:
        unusual = [name for name, value in usual.items() if getattr(self, name) != value]
        return ", ".join(
            [f"{self.num_embeddings}, {self.embedding_dim}", *self._settings(*unusual)]
        )


class Embedding(_Table):
    """Maps each index to a learned vector. The row `padding_idx` starts at 0 and is not trained."""

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A table over the memory of `embeddings`, trained only if `freeze` is False."""
        rows, columns = _sizes_of(embeddings)
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        return cls(rows, columns, *options, _weight=embeddings, _freeze=freeze)

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )

    def extra_repr(self) -> str:
        return self._describe(
            padding_idx=None, max_norm=None, norm_type=2, scale_grad_by_freq=False
        )


class EmbeddingBag(_Table):
    """The "sum", "mean" or "max" of the learned vectors of each bag of indices."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(num_embeddings, embedding_dim, *options, _weight, False, device, dtype)
        self.mode = mode
        self.include_last_offset = include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A table over the memory of `embeddings`, trained only if `freeze` is False."""
        rows, columns = _sizes_of(embeddings)
        options = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        bag = cls(rows, columns, *options, embeddings, include_last_offset, padding_idx)
        bag.weight.requires_grad_(not freeze)
        return bag

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """A bag is a row of a matrix, or the part of a vector that starts at one of `offsets`."""
        return F.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )

    def extra_repr(self) -> str:
        start = self._describe(max_norm=None, norm_type=2, scale_grad_by_freq=False)
        padding = [] if self.padding_idx is None else self._settings("padding_idx")
        return ", ".join([start, f"mode={self.mode!r}", *padding])
