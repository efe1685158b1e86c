"""Seeds and generators. The stream of numbers is PyTorch's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self, SupportsInt

from . import _C, _types

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ._tensor import Tensor


class Generator(_C.GeneratorBase):
    """A stream of random numbers of its own, for the `generator=` argument of an op."""

    __module__ = "andon"
    device = _types.CPU

    def __init__(self, device: _types.device | str | None = None) -> None:
        if device is not None and _types.device(device).type != "cpu":
            raise RuntimeError(
                f"Generator: this build of andon has no back end for device {device}"
            )
        super().__init__()

    def manual_seed(self, seed: SupportsInt) -> Self:
        value = int(seed)
        if not -(2**63) <= value < 2**64:
            raise ValueError(f"manual_seed: the seed must be in [-2**63, 2**64), got {value}")
        self._set_seed(value % 2**64)
        return self

    def set_state(self, new_state: Tensor) -> Self:
        self._set_state(new_state)
        return self

    def clone_state(self) -> Generator:
        return Generator().set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        # PyTorch's form, (seed, offset, state): any other crashes its loader.
        return Generator, (), (self.initial_seed(), None, self.get_state())

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._set_state(state[-1])


default_generator = Generator()
default_generator._share_default()


def manual_seed(seed: SupportsInt) -> Generator:
    """Seeds the default generator, and returns it."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seeds the default generator from the system's entropy, and returns that seed."""
    return default_generator.seed()


def initial_seed() -> int:
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    default_generator.set_state(new_state)


class fork_rng:
    """Puts the default generator back as it was when the block ends."""

    def __init__(self, devices: Sequence[Any] | None = None, enabled: bool = True) -> None:
        if devices:
            raise RuntimeError(f"fork_rng: this build of andon has no accelerator, got {devices}")
        self._enabled = enabled

    def __enter__(self) -> None:
        self._state = get_rng_state()

    def __exit__(self, *exception: object) -> None:
        if self._enabled:
            set_rng_state(self._state)
