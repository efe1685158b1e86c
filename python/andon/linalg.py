"""Norms and products under their `linalg` names."""

from typing import Any

from ._C._ops import linalg_vector_norm as vector_norm
from ._C._ops import matmul
from ._missing import missing_attribute

__all__ = ["matmul", "vector_norm"]


def __getattr__(name: str) -> Any:
    raise missing_attribute(__name__, name)
