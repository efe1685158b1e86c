"""The named tuples that ops such as `max` and `sort` return."""

from __future__ import annotations

from operator import itemgetter
from typing import Any, ClassVar, Self


class _Results(tuple[Any, ...]):
    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]

    def __new__(cls, values: tuple[Any, ...], hidden: dict[str, Any] | None = None) -> Self:
        """`hidden` is there for PyTorch's pickles, in which it is empty."""
        if hidden or len(values) != len(cls._fields):
            raise TypeError(f"{cls.__name__}: expected exactly the values {cls._fields}")
        return super().__new__(cls, values)

    def __repr__(self) -> str:
        fields = ",\n".join(
            f"{name}={item!r}" for name, item in zip(self._fields, self, strict=True)
        )
        return f"torch.return_types.{type(self).__name__}(\n{fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (tuple(self), {})


_WITH_INDICES = "cummax cummin kthvalue max median min mode nanmedian sort topk"
_classes: dict[str, type[_Results]] = {}


def _named(op: str, fields: str) -> type[_Results]:
    if op not in _classes:
        names = tuple(fields.split())
        members: dict[str, Any] = {name: property(itemgetter(i)) for i, name in enumerate(names)}
        members.update(__slots__=(), __module__=__name__, _fields=names, __match_args__=names)
        _classes[op] = type(op, (_Results,), members)
    return _classes[op]


def __getattr__(name: str) -> type[_Results]:
    if name in _WITH_INDICES.split():
        return _named(name, "values indices")
    if name == "aminmax":
        return _named(name, "min max")
    if name in _classes:
        return _classes[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
