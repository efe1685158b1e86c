"""Adagrad."""

from __future__ import annotations

from typing import Any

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
                self._start(param, {"step": 0, "sum": group["initial_accumulator_value"]})

    def _update(self, group: dict[str, Any], params: list[Tensor]) -> None:
        grads, steps, sums = self._operands(params, step=0, sum=group["initial_accumulator_value"])
        _ops._adagrad_step(
            params,
            grads,
            sums,
            steps,
            float(group["lr"]),
            float(group["lr_decay"]),
            float(group["eps"]),
            float(group["weight_decay"]),
            bool(group["maximize"]),
        )
