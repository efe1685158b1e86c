"""Adam."""

from __future__ import annotations

from typing import Any

import andon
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
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(
                f"{type(self).__name__}: betas must be two numbers in [0, 1), got {betas}"
            )
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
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

    def _start(self, group: dict[str, Any], param: Tensor) -> Any:
        state = self.state[param]
        state["step"] = self._new_step_count()
        state["exp_avg"] = andon.zeros_like(param)
        state["exp_avg_sq"] = andon.zeros_like(param)
        if group["amsgrad"]:
            state["max_exp_avg_sq"] = andon.zeros_like(param)
        return state

    def _update(self, group: dict[str, Any], params: list[Any]) -> None:
        states = [self.state[param] or self._start(group, param) for param in params]
        beta1, beta2 = group["betas"]
        _ops._adam_step(
            params,
            [param.grad for param in params],
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [state["max_exp_avg_sq"] for state in states] if group["amsgrad"] else [],
            [state["step"] for state in states],
            float(group["lr"]),
            float(beta1),
            float(beta2),
            float(group["eps"]),
            float(group["weight_decay"]),
            bool(group["decoupled_weight_decay"]),
            bool(group["maximize"]),
        )
