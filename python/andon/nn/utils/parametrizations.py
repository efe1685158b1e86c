"""Ready-made parametrizations."""

from __future__ import annotations

from functools import partial
from typing import Any, TypeVar

from andon import _C, Tensor
from andon._C import _ops
from andon.nn import functional as F
from andon.nn.modules.module import Module

from ..._missing import explain_missing_names
from .parametrize import register_parametrization
from .spectral_norm import _check_iterations, _output_dim

__all__ = ["spectral_norm", "weight_norm"]

_M = TypeVar("_M", bound=Module)


def _tensor_named(module: Module, name: str) -> Tensor:
    tensor = getattr(module, name, None)
    if not isinstance(tensor, Tensor):
        raise ValueError(f"{module._get_name()} has no parameter or buffer '{name}'")
    return tensor


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _ops._weight_norm(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return _ops.norm_except_dim(weight, 2, self.dim), weight


def _rename_hook_keys(name: str, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    old_keys = [f"{prefix}{name}_g", f"{prefix}{name}_v"]
    if all(key in state_dict for key in old_keys):
        for i, key in enumerate(old_keys):
            state_dict[f"{prefix}parametrizations.{name}.original{i}"] = state_dict.pop(key)


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Learns the lengths and the directions of a parameter's slices along `dim` apart.

    With a `dim` of None or -1, the whole parameter has one length. The module also loads the
    checkpoints of `nn.utils.weight_norm`.
    """
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(partial(_rename_hook_keys, name))
    return module


class _SpectralNorm(Module):
    #: Steps of the power method before the first call.
    _WARM_UP = 15

    _u: Tensor
    _v: Tensor

    def __init__(
        self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__()
        rank = weight.dim()
        if not -rank <= dim < rank:
            raise IndexError(f"spectral_norm: dim must be in [{-rank}, {rank - 1}], got {dim}")
        _check_iterations(n_power_iterations)
        self.dim = dim % rank
        self.eps = eps
        # A vector's singular value is its length, which needs no estimate.
        if rank > 1:
            self.n_power_iterations = n_power_iterations
            u, v = _C._draw_singular_vectors(weight, self.dim, eps)
            self.register_buffer("_u", u)
            self.register_buffer("_v", v)
            self._refine(weight, self._WARM_UP)

    def _refine(self, weight: Tensor, steps: int) -> None:
        _C._refine_singular_vectors(weight, self.dim, self._u, self._v, steps, self.eps, True)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        if self.training:
            self._refine(weight, self.n_power_iterations)
        return _C._spectral_normalize(weight, self.dim, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: _M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _M:
    """Divides a parameter by its largest singular value, as a matrix with rows along `dim`.

    Each read in training improves the estimate by `n_power_iterations` steps of the power method.
    """
    rows = _output_dim(module) if dim is None else dim
    step = _SpectralNorm(_tensor_named(module, name), n_power_iterations, rows, eps)
    return register_parametrization(module, name, step)


explain_missing_names(__name__)
