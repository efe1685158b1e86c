"""Parameters as one flat vector."""

from __future__ import annotations

from collections.abc import Iterable

from andon import _C, Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All elements, end to end."""
    return _C._parameters_to_vector(list(parameters))


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Makes each parameter a view of its part of `vec`."""
    _C._vector_to_parameters(vec, list(parameters))
