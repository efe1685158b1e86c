"""The Laplace distribution."""

from __future__ import annotations

from typing import Any, Self

import andon
from andon import Tensor

from . import constraints
from .distribution import Distribution, Shape
from .utils import broadcast_all

__all__ = ["Laplace"]


class Laplace(Distribution):
    """A density that falls by a factor of e for each `scale` of distance from `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        parameters = self._parameters_at(batch_shape, "loc", "scale")
        return self._expanded(Laplace, batch_shape, _instance, **parameters)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def _at_share(self, share: Tensor) -> Tensor:
        """The point that has this share, from -1 to 1, of one tail between itself and `loc`."""
        return self.loc - self.scale * share.sign() * (-share.abs()).log1p()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        lowest = andon.finfo(self.loc.dtype).eps - 1
        return self._at_share(
            self.loc.new_empty(self._extended_shape(sample_shape)).uniform_(lowest, 1)
        )

    def log_prob(self, value: Tensor) -> Tensor:
        return -(self._checked(value) - self.loc).abs() / self.scale - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        offset = (self._checked(value) - self.loc) / self.scale
        return 0.5 - 0.5 * offset.sign() * (-offset.abs()).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self._at_share(2 * value - 1)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()
