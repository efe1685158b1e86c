"""The Gumbel distribution."""

from __future__ import annotations

import math
from typing import Any, Self

import andon
from andon import Tensor

from . import constraints
from .distribution import Shape
from .transformed_distribution import TransformedDistribution
from .transforms import AffineTransform, ExpTransform
from .uniform import Uniform
from .utils import broadcast_all, euler_constant

__all__ = ["Gumbel"]


class Gumbel(TransformedDistribution):
    """The limit of the largest of many values: `loc - scale * log(-log(u))` for a uniform `u`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits = andon.finfo(self.loc.dtype)
        base = Uniform(andon.full_like(self.loc, limits.tiny), 1 - limits.eps, validate_args)
        log = ExpTransform().inv
        super().__init__(
            base,
            [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)],
            validate_args,
        )

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        parameters = self._parameters_at(batch_shape, "loc", "scale")
        return self._expand_base(Gumbel, batch_shape, _instance, **parameters)

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale).square() / 6

    def log_prob(self, value: Tensor) -> Tensor:
        shortfall = (self.loc - self._checked(value)) / self.scale
        return shortfall - shortfall.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (-((self.loc - self._checked(value)) / self.scale).exp()).exp()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + euler_constant)
