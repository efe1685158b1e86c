"""Weight normalisation as a hook. `parametrizations.weight_norm` is its successor."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import andon
from andon import Tensor
from andon._C import _ops
from andon.nn.parameter import Parameter

from ._weight_hook import WeightHook

if TYPE_CHECKING:
    from andon.nn import Module

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]

_M = TypeVar("_M", bound="Module")


class WeightNorm(WeightHook):
    suffixes = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        self.name = name
        self.dim = -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        lengths, directions = self.members(module)
        return _ops._weight_norm(directions, lengths, self.dim)

    @staticmethod
    def apply(module: Module, name: str, dim: int | None) -> WeightNorm:
        hook = WeightNorm(name, dim)
        weight = hook.weight_to_replace(module, name).detach()
        lengths = andon.norm_except_dim(weight, 2, hook.dim)
        module.register_parameter(f"{name}_g", Parameter(lengths))
        module.register_parameter(f"{name}_v", Parameter(weight))
        del module._parameters[name]
        hook(module, ())
        module.register_forward_pre_hook(hook)
        return hook


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Learns the lengths `name_g` and directions `name_v` of a parameter's slices along `dim` apart.

    With a `dim` of None or -1, the whole parameter has one length.
    """
    WeightNorm.apply(module, name, dim)
    return module


def remove_weight_norm(module: _M, name: str = "weight") -> _M:
    """Undoes `weight_norm`, and keeps the weight's present value."""
    WeightNorm.uninstall(module, name)
    return module
