"""Instance normalisation."""

from __future__ import annotations

from typing import Any

from andon import Tensor
from andon.nn import functional as F

from ..functional._common import _warn
from .batchnorm import _NormBase

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
    """Standardises each channel of each sample. Eval mode uses running statistics, if it has any."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        is_batch = input.dim() == self._input_dims[-1]
        batch = input if is_batch else input.unsqueeze(0)
        if batch.size(1) != self.num_features:
            complaint = (
                f"{self._get_name()}: the channels do not match num_features={self.num_features}, "
                f"got shape {list(input.shape)}"
            )
            if self.affine:
                raise ValueError(complaint)
            _warn(complaint)
        output = F.instance_norm(
            batch,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return output if is_batch else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Standardises each channel of each sample of an (N, C, L) or (C, L) input."""

    _input_dims = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Standardises each channel of each sample of an (N, C, H, W) or (C, H, W) input."""

    _input_dims = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Standardises each channel of each sample of an (N, C, D, H, W) or (C, D, H, W) input."""

    _input_dims = (4, 5)
