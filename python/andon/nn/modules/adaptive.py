"""A softmax over very many classes that spends little on the rare ones."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from andon import _C, Tensor
from andon._overridable import overridable

from .container import ModuleList, Sequential
from .linear import Linear
from .module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    #: The log-probability of each target.
    output: Tensor
    #: The negated mean of `output`.
    loss: Tensor


@overridable
def _compute(formula: Any, *arguments: Any) -> Any:
    """The formulas are not ops, so nothing else offers them to `__torch_function__`."""
    return formula(*arguments)


class AdaptiveLogSoftmaxWithLoss(Module):
    """`head` chooses among the first classes and the clusters, and `tail[i]` within cluster i.

    Number the classes from the most frequent. A cluster starts at each of `cutoffs`, and sees
    `div_value` times fewer features than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if any(int(cutoff) != cutoff for cutoff in cutoffs):
            raise ValueError(f"{self._get_name()}: cutoffs must be integers, got {cutoffs}")
        self.in_features = in_features
        self.n_classes = n_classes
        self.cutoffs = [*map(int, cutoffs), n_classes]
        self.div_value = div_value
        self.head_bias = head_bias
        widths = _C._adaptive_widths(in_features, self.cutoffs, div_value)
        self.shortlist_size = self.cutoffs[0]
        self.n_clusters = len(widths)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList(
            Sequential(
                Linear(in_features, width, False, device, dtype),
                Linear(width, end - first, False, device, dtype),
            )
            for width, (first, end) in zip(widths, pairwise(self.cutoffs), strict=True)
        )

    def reset_parameters(self) -> None:
        for module in self.modules():
            if isinstance(module, Linear):
                module.reset_parameters()

    def _scores(self, part: int, input: Tensor) -> Any:
        return (self.head if part == 0 else self.tail[part - 1])(input)

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        return _ASMoutput(*_compute(_C._adaptive_loss, input_, target_, self.cutoffs, self._scores))

    def log_prob(self, input: Tensor) -> Tensor:
        """That of every class."""
        return _compute(_C._adaptive_log_prob, input, self.cutoffs, self._scores)

    def predict(self, input: Tensor) -> Tensor:
        """The most probable class."""
        return _compute(_C._adaptive_predict, input, self.cutoffs, self._scores)
