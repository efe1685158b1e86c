"""Averaged stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from andon import Tensor
from andon._C import _ops

from .optimizer import ParamsT, _FusedOptimizer

__all__ = ["ASGD"]


class ASGD(_FusedOptimizer):
    """Gradient descent that keeps the average of the parameters from step `t0` on, as `ax`."""

    _FLAGS = ("maximize",)
    _NUMBERS = ("step", "eta", "mu")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "lambd": lambd,
            "alpha": alpha,
            "t0": t0,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any], params: list[Tensor]) -> None:
        grads, steps, etas, mus, averages = self._operands(
            params, step=0, eta=float(group["lr"]), mu=1, ax=0
        )
        _ops._asgd_step(
            params,
            grads,
            steps,
            etas,
            mus,
            averages,
            float(group["lr"]),
            float(group["lambd"]),
            float(group["alpha"]),
            float(group["t0"]),
            float(group["weight_decay"]),
            bool(group["maximize"]),
        )
