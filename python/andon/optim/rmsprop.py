"""RMSprop."""

from __future__ import annotations

from typing import Any

from andon import Tensor
from andon._C import _ops

from .optimizer import ParamsT, _FusedOptimizer

__all__ = ["RMSprop"]


class RMSprop(_FusedOptimizer):
    """Divides each gradient by the root mean square of recent ones."""

    _FLAGS = ("centered", "maximize")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any], params: list[Tensor]) -> None:
        grads, steps, squares, buffers, means = self._operands(
            params,
            step=0,
            square_avg=0,
            momentum_buffer=0 if group["momentum"] > 0 else None,
            grad_avg=0 if group["centered"] else None,
        )
        _ops._rmsprop_step(
            params,
            grads,
            steps,
            squares,
            buffers,
            means,
            float(group["lr"]),
            float(group["alpha"]),
            float(group["eps"]),
            float(group["weight_decay"]),
            float(group["momentum"]),
            bool(group["maximize"]),
        )
