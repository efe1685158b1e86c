"""Top-level functions that arrange their arguments before they call an op."""

__all__ = []
