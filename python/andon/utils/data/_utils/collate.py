"""From a list of samples to a batch of tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from copy import copy
from typing import Any

import andon
from andon import Tensor

__all__ = ["collate", "default_collate", "default_collate_fn_map", "default_convert"]

_FnMap = dict[Any, Callable[..., Any]]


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


def collate_tensor_fn(batch: Sequence[Tensor], *, collate_fn_map: _FnMap | None = None) -> Tensor:
    return andon.stack(list(batch))


def collate_float_fn(batch: Sequence[float], *, collate_fn_map: _FnMap | None = None) -> Tensor:
    return andon.tensor(batch, dtype=andon.float64)


def collate_int_fn(batch: Sequence[int], *, collate_fn_map: _FnMap | None = None) -> Tensor:
    return andon.tensor(batch)


def collate_str_fn(batch: Sequence[Any], *, collate_fn_map: _FnMap | None = None) -> Sequence[Any]:
    return batch


#: What `default_collate` does with each type of value. A program may add its own types.
default_collate_fn_map: _FnMap = {
    Tensor: collate_tensor_fn,
    float: collate_float_fn,
    int: collate_int_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
}


def collate(batch: Sequence[Any], *, collate_fn_map: _FnMap | None = None) -> Any:
    """Goes down through dicts and sequences to the types in `collate_fn_map`.

    A value's own type is looked up first, then its bases. NumPy's values count as tensors.
    """
    first, functions = batch[0], collate_fn_map or {}
    function = functions.get(type(first)) or next(
        (functions[kind] for kind in functions if isinstance(first, kind)), None
    )
    if function is not None:
        return function(batch, collate_fn_map=collate_fn_map)
    if _is_numpy(first) and first.dtype.kind not in "SUO":
        return collate([andon.as_tensor(sample) for sample in batch], collate_fn_map=functions)
    if isinstance(first, Mapping):
        fields = {
            key: collate([sample[key] for sample in batch], collate_fn_map=functions)
            for key in first
        }
        return _like_mapping(first, fields)
    if isinstance(first, Sequence) and not isinstance(first, str):
        lengths = set(map(len, batch))
        if len(lengths) > 1:
            raise RuntimeError(
                f"default_collate: the samples must be of equal size, got lengths {sorted(lengths)}"
            )
        columns = zip(*batch, strict=True)
        return _like_sequence(first, [collate(each, collate_fn_map=functions) for each in columns])
    raise TypeError(
        "default_collate: a batch must contain tensors, numeric arrays, numbers, strings, dicts or "
        f"sequences, got {getattr(first, 'dtype', type(first))}"
    )


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks tensors, arrays and numbers along a new first dim, inside any dicts and sequences.

    Strings are left as they are.
    """
    return collate(batch, collate_fn_map=default_collate_fn_map)
