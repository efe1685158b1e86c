"""Making a module whose values are about to be replaced."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import andon

if TYPE_CHECKING:
    from andon.nn import Module

_Made = TypeVar("_Made", bound="Module")


def skip_init(module_cls: type[_Made], *args: Any, **kwargs: Any) -> _Made:
    """`module_cls(*args, **kwargs)`, with unspecified values and the random stream left as it was.

    Without meta tensors the constructor still fills its parameters, so this saves no time.
    """
    if not (isinstance(module_cls, type) and issubclass(module_cls, andon.nn.Module)):
        raise RuntimeError(f"skip_init: expected a subclass of Module, got {module_cls!r}")
    with andon.random.fork_rng():
        return module_cls(*args, **kwargs)
