"""Calling a module that has hooks, and the hooks that apply to every module."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import andon
from andon import Tensor
from andon.utils.hooks import RemovableHandle, _add_hook

if TYPE_CHECKING:
    from .module import Module

Hook = Callable[..., Any]

forward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
forward_hooks: OrderedDict[int, Hook] = OrderedDict()
backward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
backward_hooks: OrderedDict[int, Hook] = OrderedDict()
CALL_HOOKS = (forward_pre_hooks, forward_hooks, backward_pre_hooks, backward_hooks)
_with_kwargs: OrderedDict[int, bool] = OrderedDict()
_always_called: OrderedDict[int, bool] = OrderedDict()

registration_hooks: dict[str, OrderedDict[int, Hook]] = {
    store: OrderedDict() for store in ("_parameters", "_buffers", "_modules")
}


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_forward_pre_hook` for every module. It runs before the module's own."""
    return _add_hook(forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook` for every module."""
    flags = ((_with_kwargs, with_kwargs), (_always_called, always_call))
    return _add_hook(forward_hooks, hook, flags=flags)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook` for every module."""
    return _add_hook(backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_hook` for every module."""
    return _add_hook(backward_hooks, hook)


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """`hook(module, name, parameter)` sees each registration and may return a replacement."""
    return _add_hook(registration_hooks["_parameters"], hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """`hook(module, name, buffer)` sees each registration and may return a replacement."""
    return _add_hook(registration_hooks["_buffers"], hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """`hook(module, name, child)` sees each registration and may return a replacement."""
    return _add_hook(registration_hooks["_modules"], hook)


class HookedCall:
    """One call of a module, with every hook in its place."""

    def __init__(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module = module
        self.args = args
        self.kwargs = kwargs
        self.result: Any = None
        self.pending = [*forward_hooks.items(), *module._forward_hooks.items()]

    def run(self) -> Any:
        try:
            self._run()
        except Exception:
            self._run_hooks_that_are_always_called()
            raise
        return self.result

    def _run(self) -> None:
        module = self.module
        own_hooks = list(module._backward_hooks.values())
        is_full = module._is_full_backward_hook
        before = [*backward_pre_hooks.values(), *module._backward_pre_hooks.values()]
        after = [*backward_hooks.values(), *(own_hooks if is_full else ())]

        for key, hook in (*forward_pre_hooks.items(), *module._forward_pre_hooks.items()):
            self._run_pre_hook(key, hook)
        taps = None
        if (before or after) and andon.is_grad_enabled():
            from ._backward_hooks import GradientTaps

            taps = GradientTaps(module, before, after)
            self.args = taps.tap_inputs(self.args)

        self.result = module.forward(*self.args, **self.kwargs)
        # Read again, since `forward` and the hooks before it may have added or removed some.
        self.pending = [*forward_hooks.items(), *module._forward_hooks.items()]
        while self.pending:
            self._run_forward_hook(*self.pending.pop(0))

        if taps is not None:
            self.result = taps.tap_outputs(self.result)
        if own_hooks and not is_full:
            self._hook_last_node(own_hooks)

    def _run_pre_hook(self, key: int, hook: Hook) -> None:
        if key not in self.module._forward_pre_hooks_with_kwargs:
            changed = hook(self.module, self.args)
            if changed is not None:
                self.args = changed if isinstance(changed, tuple) else (changed,)
        elif (changed := hook(self.module, self.args, self.kwargs)) is not None:
            if not (isinstance(changed, tuple) and len(changed) == 2):
                raise RuntimeError(
                    f"a forward pre-hook with kwargs must return None or (args, kwargs), "
                    f"got {changed!r}"
                )
            self.args, self.kwargs = changed

    def _run_forward_hook(self, key: int, hook: Hook) -> None:
        if key in self.module._forward_hooks_with_kwargs or key in _with_kwargs:
            changed = hook(self.module, self.args, self.kwargs, self.result)
        else:
            changed = hook(self.module, self.args, self.result)
        if changed is not None:
            self.result = changed

    def _run_hooks_that_are_always_called(self) -> None:
        for key, hook in self.pending:
            if key in self.module._forward_hooks_always_called or key in _always_called:
                try:
                    self._run_forward_hook(key, hook)
                except Exception as error:
                    import warnings

                    warnings.warn(
                        f"a forward hook with always_call=True failed after forward had: {error}",
                        stacklevel=2,
                    )

    def _hook_last_node(self, hooks: list[Hook]) -> None:
        output = self.result
        while not isinstance(output, Tensor):
            if isinstance(output, dict):
                output = [value for value in output.values() if isinstance(value, Tensor)]
            output = output[0]
        if output.grad_fn is not None:
            for hook in hooks:
                output.grad_fn.register_hook(partial(hook, self.module))
