"""Images as patches, and back."""

__all__ = []
