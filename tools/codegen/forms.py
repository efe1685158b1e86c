"""The C++ functions that one schema entry gives rise to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from . import cpp_types
from .schema import Op


@dataclass(frozen=True)
class Form:
    op: Op
    kind: Literal["plain", "inplace", "out"]

    @property
    def suffix(self) -> str:
        return {"plain": "", "inplace": "" if self.op.writes_self else "_", "out": "_out"}[
            self.kind
        ]

    @property
    def name(self) -> str:
        return self.op.name + self.suffix

    @property
    def out_names(self) -> list[str]:
        if self.kind != "out":
            return []
        count = len(self.op.results)
        return ["out"] if count == 1 else [f"out{i}" for i in range(count)]

    @property
    def result_type(self) -> str:
        if self.kind == "plain" or len(self.out_names) > 1:
            return cpp_types.result_type(self.op)
        return "const Tensor&"

    @property
    def is_method(self) -> bool:
        return self.kind != "out" and "method" in self.op.variants

    def signature(self, defaults: bool) -> str:
        params = [f"const Tensor& {name}" for name in self.out_names]
        params += cpp_types.declare(self.op.params, defaults)
        return f"{self.result_type} {self.name}({', '.join(params)})"


def forms_of(op: Op) -> list[Form]:
    if op.writes_self:
        return [Form(op, "inplace")]
    forms = [Form(op, "plain")]
    if "inplace" in op.variants:
        forms.append(Form(op, "inplace"))
    if "out" in op.variants:
        forms.append(Form(op, "out"))
    return forms


def impl_name(op: Op) -> str:
    return op.name.strip("_") + ("_inplace_impl" if op.writes_self else "_impl")
