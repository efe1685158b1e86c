"""Spectral normalisation as a hook. `parametrizations.spectral_norm` is its successor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from andon import _C, Tensor

from ._weight_hook import WeightHook

if TYPE_CHECKING:
    from andon.nn import Module

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]

_M = TypeVar("_M", bound="Module")


def _check_iterations(count: int) -> None:
    if count <= 0:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, got {count}")


def _output_dim(module: Module) -> int:
    """A transposed convolution counts its outputs along dim 1 of its weight."""
    return 1 if getattr(module, "transposed", False) else 0


class SpectralNorm(WeightHook):
    suffixes = ("_orig", "_u", "_v")

    def __init__(
        self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        _check_iterations(n_power_iterations)
        self.name = name
        self.dim = dim
        self.n_power_iterations = n_power_iterations
        self.eps = eps

    def compute_weight(self, module: Module, do_power_iteration: bool = False) -> Tensor:
        weight, u, v = self.members(module)
        if do_power_iteration:
            steps = self.n_power_iterations
            _C._refine_singular_vectors(weight, self.dim, u, v, steps, self.eps, False)
        return _C._spectral_normalize(weight, self.dim, u, v)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))

    @staticmethod
    def apply(
        module: Module, name: str, n_power_iterations: int, dim: int, eps: float
    ) -> SpectralNorm:
        hook = SpectralNorm(name, n_power_iterations, dim, eps)
        weight = hook.weight_to_replace(module, name)
        u, v = _C._draw_singular_vectors(weight, dim, eps)
        module.register_parameter(f"{name}_orig", weight)
        module.register_buffer(f"{name}_u", u)
        module.register_buffer(f"{name}_v", v)
        del module._parameters[name]
        # Until the first call this shares the original's memory, so initialisers reach that.
        setattr(module, name, weight.detach())
        module.register_forward_pre_hook(hook)
        module.register_state_dict_post_hook(SpectralNormStateDictHook(hook))
        return hook


class SpectralNormStateDictHook:
    """Marks a state_dict with the version of this layout, which PyTorch reads."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, module: Module, state: Any, prefix: str, metadata: dict[str, Any]) -> None:
        metadata.setdefault("spectral_norm", {})[f"{self.fn.name}.version"] = 1


def spectral_norm(
    module: _M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _M:
    """Divides a parameter by its largest singular value, as a matrix with rows along `dim`.

    Each call in training improves the estimate by `n_power_iterations` steps of the power method.
    """
    SpectralNorm.apply(
        module, name, n_power_iterations, _output_dim(module) if dim is None else dim, eps
    )
    return module


def remove_spectral_norm(module: _M, name: str = "weight") -> _M:
    """Undoes `spectral_norm`, and keeps the weight's present value."""
    SpectralNorm.uninstall(module, name)
    for key, hook in list(module._state_dict_hooks.items()):
        if isinstance(hook, SpectralNormStateDictHook) and hook.fn.name == name:
            del module._state_dict_hooks[key]
    return module
