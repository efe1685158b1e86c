"""Limited-memory BFGS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from andon import _C, Tensor

from .optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth losses without noise. It takes one group of parameters.

    A step runs up to `max_iter` iterations. With `line_search_fn="strong_wolfe"` each searches for
    its length; otherwise that is `lr`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        if isinstance(lr, Tensor) and lr.numel() != 1:
            raise ValueError(f"LBFGS: lr must be a number or one element, got shape {lr.shape}")
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
            "maximize": maximize,
        }
        limit = _C._lbfgs_checked_limit(defaults)
        super().__init__(params, defaults | {"max_eval": limit if max_eval is None else max_eval})
        self._only_group()

    def _only_group(self) -> dict[str, Any]:
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS takes one parameter group, got {len(self.param_groups)}")
        return self.param_groups[0]

    @property
    def _params(self) -> Any:
        return self.param_groups[0]["params"]

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """`closure` recomputes the gradients and returns the loss. Returns its first result."""
        group = self._only_group()
        first: list[Any] = []

        def evaluate() -> float:
            loss = closure()
            if not first:
                first.append(loss)
            return float(loss.detach() if isinstance(loss, Tensor) else loss)

        params = group["params"]
        options = {name: group[name] for name in self.defaults if name in group}
        _C._lbfgs_step(params, options, self.state[params[0]] if params else {}, evaluate)
        return first[0]
