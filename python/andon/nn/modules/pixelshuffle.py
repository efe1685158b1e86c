"""Trading channels for resolution."""

__all__ = []
