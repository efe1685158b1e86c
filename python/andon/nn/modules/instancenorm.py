"""Instance normalisation."""

__all__ = []
