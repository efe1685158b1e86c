"""Layers that merge or split dims."""

from __future__ import annotations

from collections.abc import Sequence

from andon import Tensor

from .module import Module

__all__ = ["Flatten", "Unflatten"]


class Flatten(Module):
    """Merges the dims from `start_dim` to `end_dim`; by default all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return ", ".join(self._settings("start_dim", "end_dim"))


class Unflatten(Module):
    """Splits `dim` into dims of these sizes."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        is_list = isinstance(unflattened_size, tuple | list)
        if not (is_list and all(isinstance(n, int) for n in (dim, *unflattened_size))):
            raise TypeError(
                f"Unflatten needs an int and a tuple of ints, got {dim!r} and {unflattened_size!r}"
            )
        self.dim = dim
        self.unflattened_size = unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)

    def extra_repr(self) -> str:
        return ", ".join(self._settings("dim", "unflattened_size"))
