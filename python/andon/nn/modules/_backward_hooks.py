"""Full backward hooks: identity nodes around a module that show its gradients to the hooks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from andon import Tensor
from andon.autograd import Function

if TYPE_CHECKING:
    from ._hooks import Hook
    from .module import Module

Grads = tuple[Tensor | None, ...]


class BackwardHookFunction(Function):
    """Passes tensors through, and their gradients through `on_grads`."""

    @staticmethod
    def forward(ctx: Any, on_grads: Callable[[Grads], Grads], *tensors: Tensor) -> Any:
        ctx.on_grads = on_grads
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return None, *ctx.on_grads(grads)


def _tap(values: Sequence[Any], on_grads: Callable[[Grads], Grads]) -> list[Any] | None:
    """`values` with a tap on them, or None if none needs a gradient.

    `on_grads` gets one entry per value, None where there is no gradient.
    """
    slots = [
        i for i, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad
    ]
    if not slots:
        return None
    count = len(values)

    def spread(grads: Grads) -> Grads:
        by_slot = dict(zip(slots, grads, strict=True))
        changed = on_grads(tuple(by_slot.get(i) for i in range(count)))
        return tuple(changed[i] for i in slots)

    tapped = list(values)
    outputs = BackwardHookFunction.apply(spread, *(values[i] for i in slots))
    for i, output in zip(slots, outputs, strict=True):
        tapped[i] = output
    return tapped


def _replaced(grads: Grads, replacement: Sequence[Tensor | None] | None) -> Grads:
    if replacement is None:
        return grads
    if len(replacement) != len(grads):
        raise RuntimeError(
            f"a backward hook must return None or {len(grads)} gradients, got {len(replacement)}"
        )
    return tuple(replacement)


class GradientTaps:
    """The backward hooks of one call of a module."""

    def __init__(self, module: Module, pre_hooks: list[Hook], hooks: list[Hook]) -> None:
        self.module = module
        self.pre_hooks = pre_hooks
        self.hooks = hooks
        self.input_count = 0
        self.inputs_are_tapped = False
        self.grad_outputs: Grads | None = None

    def tap_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self.input_count = len(args)
        tapped = _tap(args, self._on_input_grads)
        self.inputs_are_tapped = tapped is not None
        return args if tapped is None else tuple(tapped)

    def tap_outputs(self, result: Any) -> Any:
        if not isinstance(result, tuple | Tensor):
            import warnings

            warnings.warn(
                "backward hooks need a module that returns a tensor or a tuple of them, "
                f"got {type(result).__name__}: they will not run",
                stacklevel=5,
            )
            return result
        tapped = _tap(result if isinstance(result, tuple) else (result,), self._on_output_grads)
        if tapped is None:
            return result
        if isinstance(result, Tensor):
            return tapped[0]
        return type(result)(*tapped) if hasattr(result, "_fields") else type(result)(tapped)

    def _on_output_grads(self, grads: Grads) -> Grads:
        for hook in self.pre_hooks:
            grads = _replaced(grads, hook(self.module, grads))
        self.grad_outputs = grads
        # No gradient will reach the inputs, so this is the hooks' only chance to run.
        if not self.inputs_are_tapped:
            grad_inputs = self._on_input_grads((None,) * self.input_count)
            if any(grad is not None for grad in grad_inputs):
                raise RuntimeError(
                    "a backward hook may not return gradients when no input requires one"
                )
        return grads

    def _on_input_grads(self, grads: Grads) -> Grads:
        grad_outputs, self.grad_outputs = self.grad_outputs, None
        # A second-order pass can reach the inputs without passing the outputs.
        if grad_outputs is not None:
            for hook in self.hooks:
                grads = _replaced(grads, hook(self.module, grads, grad_outputs))
        return grads
