"""Linear maps and distances."""

from __future__ import annotations

from andon._C import _ops

__all__ = ["linear"]

linear = _ops.linear
