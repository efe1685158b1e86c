"""Lets `__torch_function__` see the functions that are written in Python, a module at a time."""

from __future__ import annotations

import sys
from functools import cache
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from . import _C

if TYPE_CHECKING:
    from collections.abc import Callable, Container
    from inspect import Signature

    # Turns a call into the `(func, args, kwargs)` that handlers are given.
    _Shown = tuple[Any, tuple[Any, ...], dict[str, Any]]
    _Present = Callable[[Any, tuple[Any, ...], dict[str, Any]], _Shown]

_F = TypeVar("_F", bound="Callable[..., Any]")

#: The functions of `nn.functional` that PyTorch has in C++, so that their arguments arrive as given.
NATIVE_IN_TORCH = frozenset(
    """
    adaptive_avg_pool1d avg_pool1d avg_pool2d avg_pool3d bilinear celu_ channel_shuffle conv1d conv2d
    conv3d conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity elu_ gelu hardshrink
    hardtanh_ leaky_relu_ linear logsigmoid one_hot pairwise_distance pdist pixel_shuffle
    pixel_unshuffle prelu relu_ rrelu_ scaled_dot_product_attention selu_ softplus softshrink threshold_
    """.split()  # noqa: SIM905
)

# These make or convert the object that a handler works on.
_UNSEEN_MEMBERS = ("__iter__", "as_subclass")


def overridable(function: _F, present: _Present | None = None, *, modes_only: bool = False) -> _F:
    """`function`, but each call is first offered to modes and to tensor-like arguments."""
    wrapper = _C._Overridable(function, present, modes_only)
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(wrapper, name, getattr(function, name))
    return cast("_F", wrapper)


def make_functions_overridable(
    module_name: str,
    present: _Present | None = None,
    *,
    unseen: Container[str] = (),
    modes_only: Container[str] = (),
) -> None:
    """Wraps the public Python functions of a module. Call it at that module's end."""
    namespace = vars(sys.modules[module_name])
    wrappers: dict[Any, Any] = {}
    for name, function in list(namespace.items()):
        if type(function) is not FunctionType or name[0] == "_" or name in unseen:
            continue
        home = function.__module__
        if not home.startswith("andon.") or home in (__name__, "andon._missing"):
            continue
        if function not in wrappers:
            wrapper = wrappers[function] = overridable(
                function, present, modes_only=name in modes_only
            )
            # Pickles go by these names, which must lead to the wrapper.
            wrapper.__module__ = module_name
            own = function.__name__
            wrapper.__name__ = wrapper.__qualname__ = (
                own if namespace.get(own) is function else name
            )
        namespace[name] = wrappers[function]


def make_members_overridable(cls: type) -> None:
    """Wraps the public and special methods, and the properties, that `cls` has in Python."""
    for base in cls.__mro__:
        for name, member in list(vars(base).items()):
            if (name[0] == "_" and name[-2:] != "__") or name in _UNSEEN_MEMBERS:
                continue
            if type(member) is FunctionType:
                wrapper = overridable(member)
                wrapper.__module__, wrapper.__name__ = cls.__module__, name
                wrapper.__qualname__ = f"{cls.__name__}.{name}"
                setattr(base, name, wrapper)
            elif type(member) is property:
                setattr(base, name, _overridable_property(member))


def _overridable_property(plain: Any) -> property:
    def access(function: Any, method: str) -> Any:
        if function is None:
            return None
        return overridable(
            function, lambda _, args, kwargs: (getattr(result, method), args, kwargs)
        )

    result = property(
        access(plain.fget, "__get__"), access(plain.fset, "__set__"), None, plain.__doc__
    )
    return result


# Handlers written for PyTorch index `args` and `kwargs`, so each argument must be where they look.


@cache
def _signature(function: Any) -> Signature:
    from inspect import signature

    return signature(function)


def _by_name(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function.__name__}(): {error}") from None
    bound.apply_defaults()
    return bound.arguments


def all_by_keyword(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Shown:
    """Every parameter by keyword, with the defaults filled in."""
    return function, (), _by_name(function, args, kwargs)


def options_by_keyword(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Shown:
    """The required parameters by position, and all others by keyword, with the defaults filled in."""
    parameters = _signature(function).parameters.values()
    if function.__name__ in NATIVE_IN_TORCH or any(
        each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters
    ):
        return function, args, kwargs
    named = _by_name(function, args, kwargs)
    required = [p.name for p in parameters if p.default is p.empty and p.kind is not p.KEYWORD_ONLY]
    return function, tuple(named.pop(name) for name in required), named
