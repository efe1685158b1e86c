"""Mixing groups of channels."""

__all__ = []
