"""What eager models say to TorchScript in passing. There is no `script` or `trace`."""

from collections.abc import Callable
from typing import Any, TypeVar
from typing import Final as Final

from .._missing import explain_missing_names

_T = TypeVar("_T")


def is_scripting() -> bool:
    return False


def is_tracing() -> bool:
    return False


def annotate(the_type: Any, the_value: _T) -> _T:
    """`the_value`. The type is for a compiler."""
    return the_value


def export(fn: _T) -> _T:
    """Marks a method for compilation, which changes nothing in eager mode."""
    return fn


def unused(fn: _T) -> _T:
    """Marks a function that compiled code never calls, which changes nothing in eager mode."""
    return fn


def ignore(drop: Callable[..., Any] | bool = False) -> Any:
    """Marks a function that stays in Python. A decorator, with or without parentheses."""
    return drop if callable(drop) else unused


explain_missing_names(__name__)
