"""The layers as functions of their input and state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import andon
from andon import _C, Tensor
from andon._C import _ops

from .._missing import explain_missing_names
from ._reduction import get_enum, resolve

_Size = int | Sequence[int]

# These are the ops themselves, so a call passes through no Python.
linear = _ops.linear
conv1d = _ops.conv1d
conv2d = _ops.conv2d
conv_transpose1d = _ops.conv_transpose1d
conv_transpose2d = _ops.conv_transpose2d
avg_pool1d = _ops.avg_pool1d
avg_pool2d = _ops.avg_pool2d
adaptive_avg_pool1d = _ops.adaptive_avg_pool1d
gelu = _ops.gelu
prelu = _ops.prelu
softplus = _ops.softplus
hardshrink = _ops.hardshrink
softshrink = _ops.softshrink
tanhshrink = _ops.tanhshrink
one_hot = _ops.one_hot
pad = _ops.pad
relu_ = _ops.relu_
threshold_ = _ops.threshold_
hardtanh_ = _ops.hardtanh_
leaky_relu_ = _ops.leaky_relu_
elu_ = _ops.elu_
selu_ = _ops.selu_
celu_ = _ops.celu_
logsigmoid = _ops.log_sigmoid


def _warn(message: str) -> None:
    import warnings

    warnings.warn(message, stacklevel=4)


# Activations.


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return _ops.relu_(input) if inplace else _ops.relu(input)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clamps to [0, 6]."""
    return _ops.relu6_(input) if inplace else _ops.relu6(input)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Replaces each element up to `threshold` with `value`."""
    return (
        _ops.threshold_(input, threshold, value)
        if inplace
        else _ops.threshold(input, threshold, value)
    )


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Clamps to [min_val, max_val]."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val must not exceed max_val, got {min_val} > {max_val}")
    return (
        _ops.hardtanh_(input, min_val, max_val)
        if inplace
        else _ops.hardtanh(input, min_val, max_val)
    )


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Scales negative elements by `negative_slope`."""
    return (
        _ops.leaky_relu_(input, negative_slope)
        if inplace
        else _ops.leaky_relu(input, negative_slope)
    )


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`alpha * (exp(x) - 1)` where x is negative."""
    return _ops.elu_(input, alpha) if inplace else _ops.elu(input, alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, scaled to preserve a mean of 0 and a variance of 1."""
    return _ops.selu_(input) if inplace else _ops.selu(input)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`alpha * (exp(x / alpha) - 1)` where x is negative."""
    return _ops.celu_(input, alpha) if inplace else _ops.celu(input, alpha)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return _ops.silu_(input) if inplace else _ops.silu(input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return _ops.mish_(input) if inplace else _ops.mish(input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`relu6(x + 3) / 6`."""
    return _ops.hardsigmoid_(input) if inplace else _ops.hardsigmoid(input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _ops.hardswish_(input) if inplace else _ops.hardswish(input)


def sigmoid(input: Tensor) -> Tensor:
    return input.sigmoid()


def tanh(input: Tensor) -> Tensor:
    return input.tanh()


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of `dim`, times the sigmoid of the second."""
    return _ops.glu(input, dim)


def _implicit_dim(op: str, input: Tensor) -> int:
    dim = 0 if input.dim() in (0, 1, 3) else 1
    _warn(f"{op} without `dim` is deprecated: pass dim={dim} to keep this result")
    return dim


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: andon.dtype | None = None
) -> Tensor:
    """Exponentials that sum to 1 along `dim`."""
    return _ops.softmax(input, _implicit_dim("softmax", input) if dim is None else dim, dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: andon.dtype | None = None
) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return _ops.log_softmax(
        input, _implicit_dim("log_softmax", input) if dim is None else dim, dtype
    )


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: andon.dtype | None = None
) -> Tensor:
    """`softmax` of the negated input."""
    return _ops.softmax(-input, _implicit_dim("softmin", input) if dim is None else dim, dtype)


# Pooling.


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


# Dropout.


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


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """The dropout that keeps the mean and variance of `selu` outputs."""
    _check_probability(p)
    return (_ops.alpha_dropout_ if inplace else _ops.alpha_dropout)(input, p, training)


# Normalisation and embedding.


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


# Losses.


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


explain_missing_names(__name__)
