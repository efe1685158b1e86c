"""Normalisation."""

from __future__ import annotations

from collections.abc import Sequence

from andon import _C, Tensor
from andon._C import _ops

from ._common import _Size

__all__ = ["batch_norm", "layer_norm", "normalize"]


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel: over the batch in training, else by the running statistics."""
    if training and input.dim() >= 2 and input.numel() == input.size(1) > 0:
        raise ValueError(
            "batch_norm: Expected more than 1 value per channel when training, "
            f"got shape {list(input.shape)}"
        )
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm: eps must be positive, got {eps}")
    return _ops.batch_norm(
        input, weight, bias, running_mean, running_var, training, momentum, eps, False
    )


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises over the trailing dims, whose sizes are `normalized_shape`."""
    return _ops.layer_norm(input, normalized_shape, weight, bias, eps)


def normalize(
    input: Tensor, p: float = 2.0, dim: _Size = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Divides by the `p`-norm along `dim`, or by `eps` if that is larger."""
    return _C._normalize(input, p, dim if isinstance(dim, Sequence) else [dim], eps, out)
