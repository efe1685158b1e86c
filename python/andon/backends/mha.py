"""PyTorch's switch for its attention fast path, which programs turn off to get the ordinary results.

andon has only the ordinary path, so both settings give the same bits.
"""

_is_fastpath_enabled = True


def get_fastpath_enabled() -> bool:
    return _is_fastpath_enabled


def set_fastpath_enabled(value: bool) -> None:
    global _is_fastpath_enabled
    _is_fastpath_enabled = value
