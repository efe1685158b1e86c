"""Resilient backpropagation."""

from __future__ import annotations

from typing import Any

from andon import Tensor
from andon._C import _ops

from .optimizer import ParamsT, _FusedOptimizer

__all__ = ["Rprop"]


class Rprop(_FusedOptimizer):
    """Follows the gradient's sign, with steps that grow while the sign holds."""

    _FLAGS = ("maximize",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Rprop: etas must be a factor in (0, 1) and one above 1, got {etas}")
        defaults = {
            "lr": lr,
            "etas": etas,
            "step_sizes": step_sizes,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any], params: list[Tensor]) -> None:
        grads, steps, previous, sizes = self._operands(
            params, step=0, prev=0, step_size=float(group["lr"])
        )
        shrink, growth = map(float, group["etas"])
        smallest, largest = map(float, group["step_sizes"])
        _ops._rprop_step(
            params,
            grads,
            steps,
            previous,
            sizes,
            shrink,
            growth,
            smallest,
            largest,
            bool(group["maximize"]),
        )
