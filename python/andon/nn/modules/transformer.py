"""The Transformer and its parts."""

__all__ = []
