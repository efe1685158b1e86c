"""The handle that every `register_*_hook` returns."""

from __future__ import annotations

from _weakref import ref  # The `weakref` module would add a millisecond to every start.
from collections import OrderedDict
from typing import Any

__all__ = ["RemovableHandle"]


class RemovableHandle:
    """Removes a hook from the `OrderedDict` that holds it under the key `id`.

    `extra_dict` names further dicts with the same key. As a context manager, the handle removes
    the hook on exit.
    """

    next_id = 0
    id: int
    hooks_dict_ref: ref[Any]

    def __init__(self, hooks_dict: Any, *, extra_dict: Any = None) -> None:
        extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or []
        self.__setstate__((hooks_dict, RemovableHandle.next_id, extras))

    def remove(self) -> None:
        for reference in (self.hooks_dict_ref, *self.extra_dict_ref):
            hooks = reference()
            if hooks is not None:
                hooks.pop(self.id, None)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.hooks_dict_ref(), self.id, tuple(extra() for extra in self.extra_dict_ref)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        hooks, self.id, *rest = state
        self.hooks_dict_ref = ref(OrderedDict() if hooks is None else hooks)
        self.extra_dict_ref = tuple(ref(d) for extras in rest for d in extras if d is not None)
        RemovableHandle.next_id = max(RemovableHandle.next_id, self.id + 1)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _add_hook(
    hooks: OrderedDict[int, Any],
    hook: object,
    prepend: bool = False,
    flags: tuple[tuple[dict[int, bool], bool], ...] = (),
) -> RemovableHandle:
    """Stores `hook`, and marks its key in each dict of `flags` that is paired with True."""
    handle = RemovableHandle(hooks, extra_dict=[marks for marks, _ in flags])
    # A hook that was unpickled keeps the key that another process gave it.
    while handle.id in hooks:
        handle = RemovableHandle(hooks, extra_dict=[marks for marks, _ in flags])
    hooks[handle.id] = hook
    if prepend:
        hooks.move_to_end(handle.id, last=False)
    for marks, is_set in flags:
        if is_set:
            marks[handle.id] = True
    return handle
