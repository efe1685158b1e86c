"""Rectified Adam."""

from __future__ import annotations

from typing import Any

from andon import Tensor
from andon._C import _ops

from .optimizer import ParamsT, _FusedOptimizer

__all__ = ["RAdam"]


class RAdam(_FusedOptimizer):
    """`Adam` that trusts the second moment only as far as it has seen gradients."""

    _FLAGS = ("maximize", "decoupled_weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": self._checked_betas(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "decoupled_weight_decay": decoupled_weight_decay,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any], params: list[Tensor]) -> None:
        grads, steps, means, squares = self._operands(params, step=0, exp_avg=0, exp_avg_sq=0)
        beta1, beta2 = group["betas"]
        _ops._radam_step(
            params,
            grads,
            steps,
            means,
            squares,
            float(group["lr"]),
            float(beta1),
            float(beta2),
            float(group["eps"]),
            float(group["weight_decay"]),
            bool(group["decoupled_weight_decay"]),
            bool(group["maximize"]),
        )
