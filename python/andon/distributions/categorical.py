"""The categorical distribution."""

from __future__ import annotations

import math
from typing import Any, Self

import andon
from andon import Tensor

from . import constraints
from ._chances import Chances
from .distribution import Shape

__all__ = ["Categorical"]


class Categorical(Chances):
    """An index into the last dim of `probs` or of `logits`. Neither need be normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _is_binary = False
    _num_events: int

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        param = self._given(probs, logits)
        if param.dim() < 1:
            raise ValueError("Categorical: `probs` or `logits` needs a dim of classes, got 0 dims")
        if probs is None:
            self._hold(param - param.logsumexp(-1, keepdim=True), is_probs=False)
        else:
            self._hold(param / param.sum(-1, keepdim=True), is_probs=True)
        self._num_events = param.shape[-1]
        super().__init__(param.shape[:-1], validate_args=validate_args)

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        new = self._expand_chances(Categorical, batch_shape, _instance)
        new._num_events = self._num_events
        return new

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, since classes have no order."""
        return self._param.new_full(self._batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        rows = self.probs.reshape(-1, self._num_events)
        draws = andon.multinomial(rows, math.prod(sample_shape), replacement=True)
        return draws.T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        index = self._checked(value).long()
        shape = andon.broadcast_shapes(index.shape, self._batch_shape)
        logits = self.logits.expand((*shape, self._num_events))
        return logits.gather(-1, index.expand(shape).unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        # An impossible class adds 0, not 0 times infinity.
        finite = self.logits.clamp(min=andon.finfo(self.logits.dtype).min)
        return -(self.probs * finite).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(andon.arange(self._num_events, device=self._param.device), expand)
