"""A short hash of a training state, for comparing runs."""

from __future__ import annotations

from andon import _C


def fingerprint(state: object, /) -> str:
    """Sixteen hex digits for a tensor, anything with a `state_dict()`, or containers of them.

    They depend on keys, dtypes, shapes and values, and not on strides, devices, `requires_grad`,
    NaN payloads or the order of a dict's keys. C++'s `andon::fingerprint` gives the same.
    """
    return _C._fingerprint(state)
