"""Padding, resampling and rearranging images."""

from __future__ import annotations

from andon._C import _ops

__all__ = ["pad"]

pad = _ops.pad
