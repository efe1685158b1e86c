"""Resizing images."""

__all__ = []
