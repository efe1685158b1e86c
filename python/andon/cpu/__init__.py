"""What device-agnostic scripts ask of the CPU."""

from .._missing import explain_missing_names


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def synchronize(device: object = None) -> None:
    """Waits for the device's ops, which on the CPU have ended when they return."""


explain_missing_names(__name__, ("amp",))
