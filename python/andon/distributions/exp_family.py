"""Distributions whose density is `exp(<t(x), θ> - F(θ) + k(x))`."""

from __future__ import annotations

from typing import Any

import andon
from andon import Tensor

from .distribution import Distribution
from .utils import _sum_rightmost

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """Derives the entropy from θ, F and the mean of k.

    A subclass gives those as `_natural_params`, `_log_normalizer` and `_mean_carrier_measure`.
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    def _log_normalizer(self, *natural_params: Any, **kwargs: Any) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> float:
        raise self._lacks("_mean_carrier_measure")

    def _tangent_at(self, point: tuple[Any, ...]) -> Tensor:
        """The plane that touches F at this distribution's θ, evaluated at `point`."""
        with andon.enable_grad():
            params = [
                p if p.requires_grad else p.detach().requires_grad_() for p in self._natural_params
            ]
            # Views of their own, in case one parameter was computed from another.
            params = [p.view_as(p) for p in params]
            height = self._log_normalizer(*params)
            slopes = andon.autograd.grad(height.sum(), params, create_graph=True)
        for slope, own, other in zip(slopes, params, point, strict=True):
            rise = slope * (other - own)
            event_dims = own.dim() - len(self._batch_shape)
            height = height + _sum_rightmost(rise, max(event_dims, 0))
        return height

    def entropy(self) -> Tensor:
        return self._tangent_at((0,) * len(self._natural_params)) - self._mean_carrier_measure
