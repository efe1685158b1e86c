"""What the functions of several subjects share."""

from collections.abc import Sequence

_Size = int | Sequence[int]


def _warn(message: str) -> None:
    import warnings

    warnings.warn(message, stacklevel=4)
