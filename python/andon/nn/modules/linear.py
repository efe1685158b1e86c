"""Fully connected layers."""

from __future__ import annotations

from typing import Any

import andon
from andon import _C, Tensor
from andon.nn import functional as F
from andon.nn.parameter import Parameter

from .module import Module

__all__ = ["Bilinear", "Identity", "Linear"]


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Linear(Module):
    """`input @ weight.T + bias`, over the last dim."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.weight = Parameter(
            andon.empty((out_features, in_features), device=device, dtype=dtype)
        )
        self.register_parameter(
            "bias", Parameter(self.weight.new_empty(out_features)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weight, then the bias, uniformly within 1 / sqrt(in_features) of 0."""
        _C._init_weight_and_bias(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return ", ".join(
            [*self._settings("in_features", "out_features"), f"bias={self.bias is not None}"]
        )


class Bilinear(Module):
    """`input1 @ weight[i] @ input2 + bias[i]` for each output i, over the last dim of the inputs."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in1_features = in1_features
        self.in2_features = in2_features
        self.out_features = out_features
        shape = (out_features, in1_features, in2_features)
        self.weight = Parameter(andon.empty(shape, device=device, dtype=dtype))
        self.register_parameter(
            "bias", Parameter(self.weight.new_empty(out_features)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weight, then the bias, uniformly within 1 / sqrt(in1_features) of 0."""
        _C._init_bilinear(self.weight, self.bias)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = self._settings("in1_features", "in2_features", "out_features")
        return ", ".join([*sizes, f"bias={self.bias is not None}"])


def __getattr__(name: str) -> Any:
    # Pickles look for this class here, where PyTorch defines it.
    if name == "NonDynamicallyQuantizableLinear":
        from . import _attention

        return getattr(_attention, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
