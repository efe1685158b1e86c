"""Adagrad."""

from __future__ import annotations

from typing import Any

import andon
from andon import Tensor
from andon._C import _ops

from .optimizer import ParamsT, _FusedOptimizer

__all__ = ["Adagrad"]


class Adagrad(_FusedOptimizer):
    """Divides each gradient by the root of the sum of its squares so far."""

    _FLAGS = ("maximize",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
        for group in self.param_groups:
            for param in group["params"]:
                self._start(group, param)

    def _start(self, group: dict[str, Any], param: Tensor) -> Any:
        state = self.state[param]
        state["step"] = self._new_step_count()
        state["sum"] = andon.full_like(param, group["initial_accumulator_value"])
        return state

    def _update(self, group: dict[str, Any], params: list[Any]) -> None:
        states = [self.state[param] or self._start(group, param) for param in params]
        _ops._adagrad_step(
            params,
            [param.grad for param in params],
            [state["sum"] for state in states],
            [state["step"] for state in states],
            float(group["lr"]),
            float(group["lr_decay"]),
            float(group["eps"]),
            float(group["weight_decay"]),
            bool(group["maximize"]),
        )
