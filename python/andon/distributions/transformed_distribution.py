"""The distribution of a function of a random value."""

from __future__ import annotations

from typing import Any, Self

import andon
from andon import Tensor

from . import constraints
from .distribution import Distribution, Shape
from .independent import Independent
from .transforms import ComposeTransform, Transform, _with_event_dim
from .utils import _sum_rightmost

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """Samples of `base_distribution`, passed through each of `transforms` in turn."""

    arg_constraints: dict[str, Any] = {}

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = transforms if isinstance(transforms, list) else [transforms]
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of them, got {transforms}")
        whole, base = self._whole, base_distribution
        base_shape = base._extended_shape()
        needed = whole.domain.event_dim
        if len(base_shape) < needed:
            raise ValueError(
                f"the transforms need {needed} dims, but the base distribution has shape {tuple(base_shape)}"
            )
        # A transform's parameters may broadcast the batch, and each sample must be drawn anew.
        shape = whole.forward_shape(base_shape)
        if tuple(whole.inverse_shape(shape)) != tuple(base_shape):
            base = self._base_for(base, shape)
        if needed > len(base.event_shape):
            base = Independent(base, needed - len(base.event_shape))
        self.base_dist: Any = base
        cut = len(shape) - (len(base.event_shape) + whole.codomain.event_dim - needed)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @property
    def _whole(self) -> Transform:
        return ComposeTransform(self.transforms)

    def _base_for(self, base: Distribution, shape: Shape) -> Distribution:
        base_shape = self._whole.inverse_shape(shape)
        return base.expand(base_shape[: len(base_shape) - len(base.event_shape)])

    def _expand_base(self, cls: type, batch_shape: Shape, instance: Any, **attributes: Any) -> Self:
        base = self._base_for(self.base_dist, andon.Size((*batch_shape, *self.event_shape)))
        return self._expanded(
            cls, batch_shape, instance, base_dist=base, transforms=self.transforms, **attributes
        )

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        return self._expand_base(TransformedDistribution, batch_shape, _instance)

    has_rsample: Any = property(lambda self: self.base_dist.has_rsample)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        return _with_event_dim(self.transforms[-1].codomain, len(self.event_shape))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with andon.no_grad():
            return self._whole(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self._whole(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        event_dim = len(self.event_shape)
        stretch: Any = 0
        for transform in reversed(self.transforms):
            before = transform.inv(value)
            outer_dims = event_dim - transform.codomain.event_dim
            stretch = stretch + _sum_rightmost(
                transform.log_abs_det_jacobian(before, value), outer_dims
            )
            value, event_dim = before, outer_dims + transform.domain.event_dim
        return self.base_dist.log_prob(value) - stretch

    def _oriented(self, probability: Tensor) -> Tensor:
        """A falling transform swaps the tails."""
        sign = self._whole.sign
        if isinstance(sign, Tensor):
            return andon.where(sign < 0, 1 - probability, probability)
        return 1 - probability if sign < 0 else probability

    def cdf(self, value: Tensor) -> Tensor:
        before = self._whole.inv(value)
        if self._validate_args:
            self.base_dist._validate_sample(before)
        return self._oriented(self.base_dist.cdf(before))

    def icdf(self, value: Tensor) -> Tensor:
        return self._whole(self.base_dist.icdf(self._oriented(value)))
