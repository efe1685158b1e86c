"""The normal distribution."""

from __future__ import annotations

import math
from typing import Any, Self

import andon
from andon import Tensor

from . import constraints
from .distribution import Shape
from .exp_family import ExponentialFamily
from .utils import _LOG_ROOT_TAU, _standard_normal, broadcast_all

__all__ = ["Normal"]


class Normal(ExponentialFamily):
    """A bell curve with the mean `loc` and the standard deviation `scale`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        parameters = self._parameters_at(batch_shape, "loc", "scale")
        return self._expanded(Normal, batch_shape, _instance, **parameters)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return andon.normal(self.loc.detach().expand(shape), self.scale.detach().expand(shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return self.loc + self.scale * _standard_normal(shape, self.loc.dtype, self.loc.device)

    def _standardized(self, value: Tensor) -> Tensor:
        return (self._checked(value) - self.loc) / self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * self._standardized(value).square() - (self.scale.log() + _LOG_ROOT_TAU)

    def cdf(self, value: Tensor) -> Tensor:
        # Unlike 1 + erf, this keeps its precision in the lower tail.
        return 0.5 * (self._standardized(value) * -math.sqrt(0.5)).erfc()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_ROOT_TAU)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.loc / self.variance, -0.5 / self.variance

    def _log_normalizer(self, linear: Tensor, quadratic: Tensor) -> Tensor:
        return 0.5 * (-math.pi / quadratic).log() - linear.square() / (4 * quadratic)
