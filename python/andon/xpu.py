"""Intel's GPUs, which scripts probe for. andon has no back end for them."""

from ._missing import explain_missing_names
from .cuda import device_count, is_available

__all__ = ["device_count", "is_available"]

explain_missing_names(__name__)
