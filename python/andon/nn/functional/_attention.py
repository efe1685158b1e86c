"""Attention."""

from __future__ import annotations

from andon._C import _ops

__all__ = ["scaled_dot_product_attention"]

scaled_dot_product_attention = _ops.scaled_dot_product_attention
