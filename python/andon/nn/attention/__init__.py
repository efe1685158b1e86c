"""Choosing a kernel for attention. andon has one, which serves for every back end named."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum

from ..._missing import explain_missing_names

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(Enum):
    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


#: What `backends.cuda.flash_sdp_enabled` and its kin report.
_enabled = {backend: backend is not SDPBackend.ERROR for backend in SDPBackend}


@contextmanager
def sdpa_kernel(
    backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False
) -> Iterator[None]:
    """Enables only `backends` within the block. No choice or order changes the results."""
    chosen = list(backends) if isinstance(backends, list | tuple) else [backends]
    if not all(isinstance(backend, SDPBackend) for backend in chosen):
        raise AssertionError(
            f"sdpa_kernel: expected an SDPBackend or a list of them, got {backends!r}"
        )
    if not set(chosen) - {SDPBackend.ERROR}:
        raise RuntimeError(f"sdpa_kernel: at least one back end must be enabled, got {chosen}")
    previous = dict(_enabled)
    _enabled.update({backend: backend in chosen for backend in SDPBackend})
    try:
        yield
    finally:
        _enabled.update(previous)


explain_missing_names(__name__)
