"""`_foreach_add_` and its kin: one op over lists of tensors, as in averages and custom optimizers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ._tensor import Tensor

_WITH_IN_PLACE_FORM = """
abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor
frac lerp lgamma log log10 log1p log2 maximum minimum mul neg pow reciprocal round rsqrt sigmoid sign
sin sinh sqrt sub tan tanh trunc
"""
# These take a number as well as a tensor, and work in place.
_METHOD_OF = {"maximum": "clamp_min", "minimum": "clamp_max"}


def _call(tensor: Tensor, method: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if method.startswith("addc") and len(args) == 3:
        return getattr(tensor, method)(*args[:2], value=args[2], **kwargs)
    if method == "norm":
        from .linalg import vector_norm

        return vector_norm(tensor, *args, **kwargs)
    return getattr(tensor, method)(*args, **kwargs)


def _over_lists(op: str, suffix: str) -> Callable[..., Any]:
    name, method = f"_foreach_{op}{suffix}", _METHOD_OF.get(op, op) + suffix

    def function(tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        """An argument that is a list has an item for each tensor; any other serves them all."""
        if not isinstance(tensors, list | tuple):
            raise TypeError(f"{name}: expected a list of tensors, got {type(tensors).__name__}")
        if op.startswith("addc") and len(args) == 3 and isinstance(args[2], Tensor):
            args = (*args[:2], args[2].tolist())
        columns = [a if isinstance(a, list | tuple) else [a] * len(tensors) for a in args]
        lengths = [len(column) for column in (tensors, *columns)]
        if len(set(lengths)) > 1 or not tensors:
            raise RuntimeError(f"{name}: the lists must have one length above 0, got {lengths}")
        rows = zip(tensors, *columns, strict=True)
        results = tuple(_call(tensor, method, rest, kwargs) for tensor, *rest in rows)
        return tensors if suffix else results

    function.__name__ = function.__qualname__ = name
    return function


_FORMS = [(op, suffix) for op in _WITH_IN_PLACE_FORM.split() for suffix in ("", "_")]
_FORMS += [("copy", "_"), ("zero", "_"), ("max", ""), ("norm", "")]
globals().update({f"_foreach_{op}{suffix}": _over_lists(op, suffix) for op, suffix in _FORMS})
