"""Activations."""

from __future__ import annotations

import andon
from andon import Tensor
from andon._C import _ops

from ._common import _warn

__all__ = [
    "celu",
    "celu_",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "threshold_",
]

gelu = _ops.gelu
prelu = _ops.prelu
softplus = _ops.softplus
hardshrink = _ops.hardshrink
softshrink = _ops.softshrink
tanhshrink = _ops.tanhshrink
relu_ = _ops.relu_
threshold_ = _ops.threshold_
hardtanh_ = _ops.hardtanh_
leaky_relu_ = _ops.leaky_relu_
elu_ = _ops.elu_
selu_ = _ops.selu_
celu_ = _ops.celu_
rrelu_ = _ops.rrelu_
softsign = _ops.softsign
logsigmoid = _ops.log_sigmoid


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


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`leaky_relu` with a random slope for each element in training, and else the middle one."""
    return (_ops.rrelu_ if inplace else _ops.rrelu)(input, lower, upper, training)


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


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable sample of the classes along `dim`, one-hot if `hard`."""
    if eps != 1e-10:
        _warn("gumbel_softmax: `eps` is deprecated and has no effect")
    return _ops.gumbel_softmax(logits, tau, hard, dim)
