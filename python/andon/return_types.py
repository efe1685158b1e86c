"""The named tuples that ops such as `max` and `sort` return."""

from __future__ import annotations

from operator import itemgetter
from typing import Any, ClassVar


class _Results(tuple[Any, ...]):
    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]

    def __repr__(self) -> str:
        fields = ",\n".join(
            f"{name}={item!r}" for name, item in zip(self._fields, self, strict=True)
        )
        return f"torch.return_types.{type(self).__name__}(\n{fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self).__name__, " ".join(self._fields), tuple(self))


_classes: dict[str, type[_Results]] = {}


def _named(op: str, fields: str) -> type[_Results]:
    if op not in _classes:
        names = tuple(fields.split())
        members: dict[str, Any] = {name: property(itemgetter(i)) for i, name in enumerate(names)}
        members.update(__slots__=(), __module__=__name__, _fields=names, __match_args__=names)
        _classes[op] = type(op, (_Results,), members)
    return _classes[op]


def _rebuild(op: str, fields: str, values: tuple[Any, ...]) -> _Results:
    return _named(op, fields)(values)


def __getattr__(name: str) -> type[_Results]:
    if name in ("max", "min", "sort", "topk"):
        return _named(name, "values indices")
    if name in _classes:
        return _classes[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
