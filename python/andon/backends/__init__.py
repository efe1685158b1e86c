"""Settings and availability of back ends."""

from . import cudnn, mps

__all__ = ["cudnn", "mps"]
