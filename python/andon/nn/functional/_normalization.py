"""Normalisation."""

from __future__ import annotations

from collections.abc import Sequence

from andon import _C, Tensor
from andon._C import _ops

from ._common import _Size

__all__ = [
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "normalize",
    "rms_norm",
]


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


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divides by the root mean square over the trailing dims, whose sizes are `normalized_shape`."""
    return _ops.rms_norm(input, normalized_shape, weight, eps)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each group of adjacent channels of each sample."""
    if input.dim() < 2:
        raise RuntimeError(
            f"group_norm: the input needs at least 2 dims, got shape {list(input.shape)}"
        )
    if input.numel() == input.size(1) == num_groups > 0:
        raise ValueError(
            "group_norm: Expected more than 1 value per channel when training, "
            f"got shape {list(input.shape)}"
        )
    return _ops.group_norm(input, num_groups, weight, bias, eps)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel of each sample: by its own statistics, or else the running ones."""
    if use_input_stats and input.shape[2:].numel() == 1:
        raise ValueError(
            "instance_norm: Expected more than 1 spatial element when training, "
            f"got shape {list(input.shape)}"
        )
    return _ops.instance_norm(
        input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, False
    )


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divides by `(k + alpha * m) ** beta`, where m is the mean square of `size` nearby channels."""
    return _ops.local_response_norm(input, size, alpha, beta, k)


def normalize(
    input: Tensor, p: float = 2.0, dim: _Size = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Divides by the `p`-norm along `dim`, or by `eps` if that is larger."""
    return _C._normalize(input, p, dim if isinstance(dim, Sequence) else [dim], eps, out)
