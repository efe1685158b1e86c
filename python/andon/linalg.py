"""Norms and products under their `linalg` names."""

from ._C._ops import linalg_vector_norm as vector_norm
from ._C._ops import matmul
from ._missing import explain_missing_names

__all__ = ["matmul", "vector_norm"]

explain_missing_names(__name__)
