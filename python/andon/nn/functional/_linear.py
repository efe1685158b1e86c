"""Linear maps and distances."""

from __future__ import annotations

from andon._C import _ops

__all__ = ["bilinear", "cosine_similarity", "linear", "pairwise_distance", "pdist"]

linear = _ops.linear
bilinear = _ops.bilinear
cosine_similarity = _ops.cosine_similarity
pairwise_distance = _ops.pairwise_distance
pdist = _ops.pdist
