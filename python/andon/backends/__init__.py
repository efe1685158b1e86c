"""Settings and availability of back ends."""

from .._missing import explain_missing_names
from . import cudnn, mps

__all__ = ["cudnn", "mps"]

explain_missing_names(__name__)
