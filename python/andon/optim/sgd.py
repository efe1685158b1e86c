"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

import andon
from andon import Tensor
from andon._C import _ops

from .optimizer import ParamsT, _FusedOptimizer

__all__ = ["SGD"]


class SGD(_FusedOptimizer):
    """Gradient descent, with optional classical or Nesterov momentum."""

    _FLAGS = ("nesterov", "maximize")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(
                "SGD: nesterov needs a momentum and no dampening, "
                f"got momentum={momentum} and dampening={dampening}"
            )
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any], params: list[Tensor]) -> None:
        if group["momentum"] == 0:
            _step(group, params, [], is_first=False)
            return
        state = self.state
        started, buffers, fresh = [], [], []
        for param in params:
            buffer = state[param].get("momentum_buffer")
            if buffer is None:
                fresh.append(param)
            else:
                started.append(param)
                buffers.append(buffer)
        _step(group, started, buffers, is_first=False)
        if fresh:
            buffers = [andon.empty_like(param) for param in fresh]
            _step(group, fresh, buffers, is_first=True)
            for param, buffer in zip(fresh, buffers, strict=True):
                state[param]["momentum_buffer"] = buffer


def _step(group: dict[str, Any], params: list[Any], buffers: list[Tensor], is_first: bool) -> None:
    _ops._sgd_step(
        params,
        [param.grad for param in params],
        buffers,
        float(group["lr"]),
        float(group["momentum"]),
        float(group["dampening"]),
        float(group["weight_decay"]),
        bool(group["nesterov"]),
        bool(group["maximize"]),
        is_first,
    )
