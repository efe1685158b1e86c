"""What models ask of, and say to, the graph compiler. `andon.compile` compiles nothing."""

from collections.abc import Callable
from typing import Any, TypeVar

from ._missing import explain_missing_names

_T = TypeVar("_T")


def is_compiling() -> bool:
    return False


is_dynamo_compiling = is_exporting = is_compiling


def allow_in_graph(fn: _T) -> _T:
    return fn


def disable(
    fn: Callable[..., Any] | None = None, recursive: bool = True, *, reason: str | None = None
) -> Any:
    """Keeps a function uncompiled, as all are. A decorator, with or without parentheses."""
    return allow_in_graph if fn is None else fn


def reset() -> None:
    """Forgets all compiled code, of which there is none."""


explain_missing_names(__name__)
