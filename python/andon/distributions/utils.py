"""Broadcasting parameters, and converting between probabilities and logits."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Number
from typing import Any, Generic, TypeVar

import andon
from andon import Tensor

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

_T = TypeVar("_T")

euler_constant = 0.5772156649015329
#: The logarithm of the root of 2π, written out because `math.log` may differ by machine.
_LOG_ROOT_TAU = 0.9189385332046728


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. A number takes the dtype and the device of the first tensor."""
    tensors: list[Any] = list(values)
    model = next((value for value in values if isinstance(value, Tensor)), None)
    for i, value in enumerate(tensors):
        if isinstance(value, Number):
            tensors[i] = (
                andon.tensor(value, dtype=andon.get_default_dtype())
                if model is None
                else model.new_tensor(value)
            )
        elif not isinstance(value, Tensor) and not hasattr(type(value), "__torch_function__"):
            raise ValueError(
                f"a parameter must be a tensor or a number, got {type(value).__name__}"
            )
    return tuple(andon.broadcast_tensors(*tensors))


def _standard_normal(shape: andon.Size, dtype: andon.dtype, device: andon.device) -> Tensor:
    return andon.empty(shape, dtype=dtype, device=device).normal_()


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.flatten(-dim).sum(-1) if dim else value


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Of log-odds if `is_binary`; otherwise of unnormalised log-probabilities in the last dim."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities an epsilon away from 0 and 1."""
    eps = andon.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`. The result is finite."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


class lazy_property(Generic[_T]):
    """An attribute that is computed on first use, with a graph even under `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], _T]) -> None:
        self.wrapped = wrapped
        self.__doc__ = wrapped.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        with andon.enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value


def _lower_triangle(size: int, diag: int, like: Tensor) -> Tensor:
    return like.new_ones((size, size), dtype=andon.bool).tril(diag)


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below diagonal `diag`, row by row."""
    size = mat.shape[-1]
    if not -size <= diag < size:
        raise ValueError(f"diag must be in [{-size}, {size - 1}], got {diag}")
    return mat[..., _lower_triangle(size, diag, mat)]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above."""
    length = vec.shape[-1]
    size = max(diag + 1, -diag)
    while (count := sum(min(max(row + diag + 1, 0), size) for row in range(size))) < length:
        size += 1
    if count != length:
        raise ValueError(f"no square matrix has {length} elements on and below diagonal {diag}")
    mat = vec.new_zeros((*vec.shape[:-1], size, size))
    mat[..., _lower_triangle(size, diag, vec)] = vec
    return mat
