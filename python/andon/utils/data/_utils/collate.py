"""From a list of samples to a batch of tensors."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping, Sequence
from copy import copy
from typing import Any

import andon
from andon import Tensor

__all__ = ["default_collate", "default_convert"]


def _is_numpy(value: object) -> bool:
    # Asks the value, so that NumPy need not be imported.
    return hasattr(value, "__array_interface__") and hasattr(value, "dtype")


def _like_mapping(model: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    try:
        if isinstance(model, MutableMapping):
            twin = copy(model)
            twin.update(items)
            return twin
        rebuild: Any = type(model)
        return rebuild(items)
    except TypeError:
        return items


def _like_sequence(model: Sequence[Any], items: list[Any]) -> Any:
    rebuild: Any = type(model)
    if isinstance(model, tuple):
        return rebuild(*items) if hasattr(model, "_fields") else items
    try:
        return rebuild(items)
    except TypeError:
        return items


def default_convert(data: Any) -> Any:
    """Turns the numeric NumPy values in `data` into tensors."""
    if isinstance(data, Tensor | str | bytes):
        return data
    if _is_numpy(data):
        return data if data.dtype.kind in "SUO" else andon.as_tensor(data)
    if isinstance(data, Mapping):
        return _like_mapping(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence):
        return _like_sequence(data, [default_convert(item) for item in data])
    return data


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks tensors, arrays and numbers along a new first dim, inside any dicts and sequences.

    Strings are left as they are.
    """
    first = batch[0]
    if isinstance(first, Tensor):
        return andon.stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if _is_numpy(first) and first.dtype.kind not in "SUO":
        return andon.stack([andon.as_tensor(sample) for sample in batch])
    if isinstance(first, float):
        return andon.tensor(batch, dtype=andon.float64)
    if isinstance(first, int):
        return andon.tensor(batch)
    if isinstance(first, Mapping):
        fields = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return _like_mapping(first, fields)
    if isinstance(first, Sequence):
        lengths = set(map(len, batch))
        if len(lengths) > 1:
            raise RuntimeError(
                f"default_collate: the samples must be of equal size, got lengths {sorted(lengths)}"
            )
        return _like_sequence(first, [default_collate(field) for field in zip(*batch, strict=True)])
    raise TypeError(
        "default_collate: a batch must contain tensors, numeric arrays, numbers, strings, dicts or "
        f"sequences, got {getattr(first, 'dtype', type(first))}"
    )
