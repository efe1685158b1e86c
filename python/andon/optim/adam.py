"""Adam."""

from __future__ import annotations

from typing import Any

from andon import Tensor
from andon._C import _ops

from .optimizer import ParamsT, _FusedOptimizer

__all__ = ["Adam"]


class Adam(_FusedOptimizer):
    """Steps along the mean of recent gradients, divided by their root mean square.

    `weight_decay` is added to the gradient, or with `decoupled_weight_decay` shrinks the parameter
    directly, as in `AdamW`.
    """

    _FLAGS = ("amsgrad", "maximize", "decoupled_weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": self._checked_betas(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any], params: list[Tensor]) -> None:
        grads, steps, means, squares, peaks = self._operands(
            params, step=0, exp_avg=0, exp_avg_sq=0, max_exp_avg_sq=0 if group["amsgrad"] else None
        )
        beta1, beta2 = group["betas"]
        _ops._adam_step(
            params,
            grads,
            means,
            squares,
            peaks,
            steps,
            float(group["lr"]),
            float(beta1),
            float(beta2),
            float(group["eps"]),
            float(group["weight_decay"]),
            bool(group["decoupled_weight_decay"]),
            bool(group["maximize"]),
        )
