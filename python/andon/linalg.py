"""Norms, singular values and products under their `linalg` names."""

from ._C._ops import linalg_cross as cross
from ._C._ops import linalg_diagonal as diagonal
from ._C._ops import linalg_matrix_norm as matrix_norm
from ._C._ops import linalg_multi_dot as multi_dot
from ._C._ops import linalg_norm as norm
from ._C._ops import linalg_svdvals as svdvals
from ._C._ops import linalg_vecdot as vecdot
from ._C._ops import linalg_vector_norm as vector_norm
from ._C._ops import matmul, matrix_power
from ._missing import explain_missing_names

__all__ = [
    "cross",
    "diagonal",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "multi_dot",
    "norm",
    "svdvals",
    "vecdot",
    "vector_norm",
]

explain_missing_names(__name__)
