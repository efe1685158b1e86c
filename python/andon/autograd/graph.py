"""The nodes of the backward graph, as `grad_fn` shows them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from ..utils.hooks import RemovableHandle

if TYPE_CHECKING:
    from collections.abc import Callable

    from .. import _C


def add_hook(hooks: dict[int, Any], hook: Callable[..., Any]) -> RemovableHandle:
    if not callable(hook):
        raise TypeError(f"register_hook: the hook must be callable, got {type(hook).__name__}")
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle


class Node:
    """One step of backward. The node of a custom function also shows the attributes of its `ctx`."""

    def __init__(self, handle: _C._NodeHandle) -> None:
        self._handle = handle

    def name(self) -> str:
        return self._handle.name()

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """For each input, the node that its gradient goes to and the slot there."""
        return tuple((node_of(handle), slot) for handle, slot in self._handle.edges())

    def register_hook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """`fn(grad_inputs, grad_outputs)` runs after this node, and may return new `grad_inputs`."""
        return add_hook(self._handle.post_hooks(), fn)

    def register_prehook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """`fn(grad_outputs)` runs before this node, and may return new `grad_outputs`."""
        return add_hook(self._handle.pre_hooks(), fn)

    def _sequence_nr(self) -> int:
        return self._handle.sequence_nr()

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__") and name != "_handle":
            if name == "variable" and (leaf := self._handle.leaf()) is not None:
                return leaf
            if (ctx := self._handle.ctx()) is not None:
                return getattr(ctx, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object at {id(self):#x}>"


_classes: dict[str, type[Node]] = {}
_nodes: WeakValueDictionary[int, Node] = WeakValueDictionary()


def node_of(handle: _C._NodeHandle | None) -> Node | None:
    """The one Python object of a node, whose class bears the node's name."""
    if handle is None:
        return None
    node = _nodes.get(handle.address())
    if node is None:
        name = handle.name()
        if name not in _classes:
            _classes[name] = type(name, (Node,), {})
        node = _nodes[handle.address()] = _classes[name](handle)
    return node
