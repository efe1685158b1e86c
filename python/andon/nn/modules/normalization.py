"""Normalisation within a sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import andon
from andon import Tensor
from andon.nn import functional as F
from andon.nn import init
from andon.nn.parameter import Parameter

from .module import Module
from .utils import _single

__all__ = ["LayerNorm"]


class LayerNorm(Module):
    """Standardises over the trailing dims, whose sizes are `normalized_shape`."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _single(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        for name, is_wanted in (
            ("weight", elementwise_affine),
            ("bias", elementwise_affine and bias),
        ):
            self.register_parameter(name, None)
            if is_wanted:
                values = andon.empty(self.normalized_shape, device=device, dtype=dtype)
                self.register_parameter(name, Parameter(values))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        shown = [str(self.normalized_shape), *self._settings("eps", "elementwise_affine")]
        return ", ".join([*shown, f"bias={self.bias is not None}"])
