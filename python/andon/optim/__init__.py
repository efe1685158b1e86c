"""Optimizers. Each step is one call of a fused C++ kernel per parameter group."""

from .._missing import explain_missing_names
from .adagrad import Adagrad
from .adam import Adam
from .adamw import AdamW
from .optimizer import Optimizer
from .sgd import SGD

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer"]

explain_missing_names(__name__)
