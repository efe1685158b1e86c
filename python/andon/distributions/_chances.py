"""The parameters of the distributions that take either probabilities or logits."""

from __future__ import annotations

from typing import Any, Self

from andon import Size, Tensor

from .distribution import Distribution, Shape
from .utils import lazy_property, logits_to_probs, probs_to_logits


class Chances(Distribution):
    """Holds the one of `probs` and `logits` that was given, and computes the other on demand."""

    has_enumerate_support = True
    _is_binary: bool
    _param: Tensor

    def _given(self, probs: Any, logits: Any) -> Any:
        if (probs is None) == (logits is None):
            got = "neither" if probs is None else "both"
            raise ValueError(f"{type(self).__name__} takes either `probs` or `logits`, got {got}")
        return logits if probs is None else probs

    def _hold(self, param: Tensor, is_probs: bool) -> None:
        self._param = vars(self)["probs" if is_probs else "logits"] = param

    def _expand_chances(self, cls: type, batch_shape: Shape, instance: Any) -> Self:
        shape = (*batch_shape, *self._param.shape[len(self._batch_shape) :])
        parameters = self._parameters_at(shape, "probs", "logits", "_param")
        return self._expanded(cls, batch_shape, instance, **parameters)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, self._is_binary)

    @property
    def param_shape(self) -> Size:
        return self._param.shape
