"""The `reduction` argument of the losses."""

from __future__ import annotations

_CODES = {"none": 0, "mean": 1, "sum": 2}


def get_enum(reduction: str) -> int:
    """The number that the loss ops take."""
    if reduction not in _CODES:
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    return _CODES[reduction]


def resolve(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """`reduction`, unless one of the two flags that it replaced is given."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    import warnings

    warnings.warn(
        f"size_average and reduce are deprecated: use reduction='{reduction}'", stacklevel=3
    )
    return reduction
