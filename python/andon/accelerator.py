"""What scripts ask before they choose a device. This build has no accelerator."""

from ._missing import explain_missing_names
from ._types import device
from .cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]


def current_accelerator(check_available: bool = False) -> device | None:
    """The accelerator that andon was built for, if any, and with `check_available` if it works."""
    return None


explain_missing_names(__name__)
