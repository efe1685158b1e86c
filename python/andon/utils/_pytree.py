"""Nested lists, tuples and dicts, as `__torch_function__` handlers walk their arguments."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from .._missing import explain_missing_names

_LEAF = object()


def _is_mapping(tree: Any) -> bool:
    return type(tree) in (dict, OrderedDict, defaultdict)


def _is_sequence(tree: Any) -> bool:
    is_named = isinstance(tree, tuple) and hasattr(tree, "__match_args__")
    return type(tree) in (list, tuple) or is_named


def tree_map(func: Callable[[Any], Any], tree: Any) -> Any:
    """The same nest, with `func(leaf)` in place of each leaf."""
    if _is_mapping(tree):
        mapped = tree.copy()
        mapped.update({key: tree_map(func, item) for key, item in tree.items()})
        return mapped
    if _is_sequence(tree):
        return getattr(tree, "_make", type(tree))([tree_map(func, item) for item in tree])
    return func(tree)


def tree_map_only(types: type | tuple[type, ...], func: Callable[[Any], Any], tree: Any) -> Any:
    """As `tree_map`, for the leaves of these types alone."""
    return tree_map(lambda leaf: func(leaf) if isinstance(leaf, types) else leaf, tree)


def tree_leaves(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    tree_map(leaves.append, tree)
    return leaves


@dataclass(frozen=True)
class TreeSpec:
    """A nest without its leaves."""

    skeleton: Any
    num_leaves: int


def tree_flatten(tree: Any) -> tuple[list[Any], TreeSpec]:
    leaves = tree_leaves(tree)
    return leaves, TreeSpec(tree_map(lambda _: _LEAF, tree), len(leaves))


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    pending = list(leaves)[::-1]
    if len(pending) != treespec.num_leaves:
        raise ValueError(
            f"tree_unflatten: expected {treespec.num_leaves} leaves, got {len(pending)}"
        )
    return tree_map(lambda _: pending.pop(), treespec.skeleton)


explain_missing_names(__name__)
