"""Trading time for memory: a function's activations are dropped, and computed again in backward."""

from __future__ import annotations

import warnings
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from andon import _C, Tensor
from andon._C import CheckpointError

from .._missing import explain_missing_names

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from contextlib import AbstractContextManager

    _Contexts = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]

__all__ = [
    "CheckpointError",
    "checkpoint",
    "checkpoint_sequential",
    "detach_variable",
    "noop_context_fn",
    "set_checkpoint_debug_enabled",
    "set_checkpoint_early_stop",
]

_forced_early_stop: ContextVar[bool | None] = ContextVar("early_stop", default=None)
_forced_debug: ContextVar[bool | None] = ContextVar("debug", default=None)


@contextmanager
def _forcing(option: ContextVar[bool | None], value: bool | None) -> Iterator[None]:
    token = option.set(value)
    try:
        yield
    finally:
        option.reset(token)


def _chosen(option: ContextVar[bool | None], given: bool) -> bool:
    forced = option.get()
    return bool(given if forced is None else forced)


def set_checkpoint_early_stop(enable: bool) -> AbstractContextManager[None]:
    """Overrules `early_stop` for the checkpoints that are made within the block."""
    return _forcing(_forced_early_stop, enable)


def set_checkpoint_debug_enabled(enabled: bool | None) -> AbstractContextManager[None]:
    """Overrules `debug`, unless `enabled` is None, for the checkpoints made within the block."""
    return _forcing(_forced_debug, enabled)


def noop_context_fn() -> _Contexts:
    return nullcontext(), nullcontext()


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Each tensor as a new leaf over the same memory, which requires grad if it did."""
    if not isinstance(inputs, tuple):
        raise RuntimeError(f"detach_variable: expected a tuple, got {type(inputs).__name__}")
    return tuple(
        each.detach().requires_grad_(each.requires_grad) if isinstance(each, Tensor) else each
        for each in inputs
    )


class _TensorPlace:
    """Stands for a tensor argument, which autograd keeps, and may give back as a plain tensor."""

    def __init__(self, tensor: Tensor) -> None:
        self._subclass = (type(tensor), vars(tensor)) if _C._is_tensor_like(tensor) else None

    def fill(self, tensor: Tensor) -> Tensor:
        if self._subclass is not None and type(tensor) is not self._subclass[0]:
            tensor = tensor.as_subclass(self._subclass[0])
            vars(tensor).update(self._subclass[1])
        return tensor


class _Segment:
    """A call with any arguments and result, as the function of tensors that C++ runs and reruns."""

    def __init__(
        self,
        function: Callable[..., Any],
        values: list[Any],
        keywords: list[str],
        contexts: _Contexts,
    ) -> None:
        self._function = function
        self._values = [_TensorPlace(v) if isinstance(v, Tensor) else v for v in values]
        self._keywords = keywords
        self._context, self._later_context = contexts
        self._overrides_enabled = _C._is_torch_function_enabled()
        self._has_run = False
        self.first_result: Any = None

    def __call__(self, tensors: list[Tensor]) -> list[Tensor | None]:
        rest = iter(tensors)
        values = [v.fill(next(rest)) if type(v) is _TensorPlace else v for v in self._values]
        count = len(values) - len(self._keywords)
        kwargs = dict(zip(self._keywords, values[count:], strict=True))
        is_first, self._has_run = not self._has_run, True
        context, self._context = self._context, self._later_context
        result = None
        # `backward` on a subclass has turned subclasses off by the time of the second run.
        with _C._EnableTorchFunction() if self._overrides_enabled else nullcontext(), context:
            result = self._function(*values[:count], **kwargs)
        if is_first:
            self.first_result = result
        outputs = result if isinstance(result, tuple) else (result,)
        return [each if isinstance(each, Tensor) else None for each in outputs]


def _is_reentrant(op: str, use_reentrant: bool | None) -> bool:
    if use_reentrant is None:
        warnings.warn(
            f"{op}: use_reentrant is not given, and so True; False has fewer limits", stacklevel=3
        )
    return use_reentrant is None or bool(use_reentrant)


def checkpoint(
    function: Callable[..., Any] | None = None,
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], _Contexts] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    respect_saved_tensors_hooks: bool | None = None,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping only the arguments for backward, which calls it again.

    The second run has the same autocast state and, with `preserve_rng_state`, the same random
    numbers. Without `function`, the result is a decorator.

    With `use_reentrant=False` the graph is recorded as usual, so gradients have the same bits as
    without a checkpoint. `context_fn` gives a context manager for each of the two runs. The second
    ends, with `early_stop`, as soon as it has what backward needs, and is compared with the first
    unless `determinism_check` is "none". `debug` makes a mismatch list the nodes of both.

    With `use_reentrant=True` the first run is not recorded. Gradients then flow only through tensors
    that are themselves an argument, the result or an item of a resulting tuple, and only under a
    plain `backward()`.

    `respect_saved_tensors_hooks` concerns tensors that a checkpoint selects to keep, and andon's
    keep none.
    """
    reentrant = _is_reentrant("checkpoint", use_reentrant)
    if kwargs and (reentrant or function is None):
        raise ValueError(
            "checkpoint: keyword arguments are passed on only to a function that is given, with "
            f"use_reentrant=False, got {', '.join(kwargs)}"
        )
    if reentrant and (
        context_fn is not noop_context_fn or debug or respect_saved_tensors_hooks is not None
    ):
        raise ValueError(
            "checkpoint: context_fn, debug and respect_saved_tensors_hooks need use_reentrant=False"
        )
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f"checkpoint: determinism_check must be 'default' or 'none', got {determinism_check!r}"
        )

    def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not callable(function):
            raise TypeError(f"checkpoint: expected a callable, got {type(function).__name__}")
        values = [*args, *kwargs.values()]
        segment = _Segment(function, values, list(kwargs), context_fn())
        tied = _C._checkpoint(
            segment,
            [value for value in values if isinstance(value, Tensor)],
            use_reentrant=reentrant,
            preserve_rng_state=bool(preserve_rng_state),
            early_stop=_chosen(_forced_early_stop, early_stop),
            check_determinism=determinism_check == "default",
            debug=_chosen(_forced_debug, debug),
        )
        # The graph holds the segment, which must not hold the graph.
        result, segment.first_result = segment.first_result, None
        if not reentrant or not isinstance(result, tuple | Tensor):
            return result
        if isinstance(result, Tensor):
            return tied[0]
        return tuple(old if new is None else new for old, new in zip(result, tied, strict=True))

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function, updated=())
        def checkpointed(*args: Any, **kwargs: Any) -> Any:
            return run(function, *args, **kwargs)

        return checkpointed

    if function is None and args:
        raise TypeError("checkpoint: expected a callable, got None")
    return decorate if function is None else run(function, *args, **kwargs)


def _run_in_turn(functions: list[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    **kwargs: Any,
) -> Any:
    """Runs a `Sequential` or a list of functions in `segments` parts, all but the last a checkpoint.

    The only further keyword is `preserve_rng_state`.
    """
    reentrant = _is_reentrant("checkpoint_sequential", use_reentrant)
    preserve = kwargs.pop("preserve_rng_state", True)
    if kwargs:
        raise ValueError(f"checkpoint_sequential: there is no argument {min(kwargs)!r}")
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(
            f"checkpoint_sequential: segments must be in [1, {len(steps)}], got {segments}"
        )
    length = len(steps) // segments
    last_start = length * (segments - 1)
    for start in range(0, last_start, length):
        part = partial(_run_in_turn, steps[start : start + length])
        input = checkpoint(part, input, use_reentrant=reentrant, preserve_rng_state=preserve)
    return _run_in_turn(steps[last_start:], input)


explain_missing_names(__name__)
