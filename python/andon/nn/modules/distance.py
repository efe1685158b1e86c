"""Distances between vectors."""

__all__ = []
