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

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


class _ScaledNorm(Module):
    """A norm whose result may be multiplied by a `weight` and shifted by a `bias`."""

    weight: Tensor
    bias: Tensor

    def _add_parameters(
        self, shape: Sequence[int], device: Any, dtype: Any, **wanted: bool
    ) -> None:
        for name, is_wanted in wanted.items():
            values = (
                Parameter(andon.empty(shape, device=device, dtype=dtype)) if is_wanted else None
            )
            self.register_parameter(name, values)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if getattr(self, "bias", None) is not None:
            init.zeros_(self.bias)


class LayerNorm(_ScaledNorm):
    """Standardises over the trailing dims, whose sizes are `normalized_shape`."""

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
        self._add_parameters(
            self.normalized_shape,
            device,
            dtype,
            weight=elementwise_affine,
            bias=elementwise_affine and bias,
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        shown = [str(self.normalized_shape), *self._settings("eps", "elementwise_affine")]
        return ", ".join([*shown, f"bias={self.bias is not None}"])


class RMSNorm(_ScaledNorm):
    """Divides by the root mean square over the trailing dims, whose sizes are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _single(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._add_parameters(self.normalized_shape, device, dtype, weight=elementwise_affine)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return ", ".join([str(self.normalized_shape), *self._settings("eps", "elementwise_affine")])


class GroupNorm(_ScaledNorm):
    """Standardises each group of adjacent channels of each sample."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups <= 0 or num_channels % num_groups != 0:
            raise ValueError(
                "GroupNorm: num_groups must be positive and divide num_channels, "
                f"got {num_groups} and {num_channels}"
            )
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine
        self._add_parameters([num_channels], device, dtype, weight=affine, bias=affine and bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        shown = [f"{self.num_groups}, {self.num_channels}", *self._settings("eps", "affine")]
        return ", ".join([*shown, f"bias={self.bias is not None}"])


class LocalResponseNorm(Module):
    """Divides by `(k + alpha * m) ** beta`, where m is the mean square of `size` nearby channels."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return ", ".join([str(self.size), *self._settings("alpha", "beta", "k")])
