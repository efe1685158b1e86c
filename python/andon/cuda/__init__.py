"""What scripts ask about GPUs before they choose a device. This build has no CUDA back end."""

from collections.abc import Iterable
from typing import Any

from .._missing import explain_missing_names
from .._tensor import Tensor
from .._types import OutOfMemoryError as OutOfMemoryError


def is_available() -> bool:
    return False


def is_initialized() -> bool:
    return False


def device_count() -> int:
    return 0


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return False


def memory_allocated(device: Any = None) -> int:
    return 0


max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated


def get_rng_state_all() -> list[Tensor]:
    """A state for each GPU."""
    return []


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Restores each GPU's generator. As in PyTorch, it is safe to call where there is none."""


def manual_seed(seed: int) -> None:
    """Seeds the current GPU's generator. As in PyTorch, it is safe to call where there is none."""


def manual_seed_all(seed: int) -> None:
    """Seeds every GPU's generator. As in PyTorch, it is safe to call where there is none."""


def empty_cache() -> None:
    """Frees idle GPU memory, of which there is none."""


explain_missing_names(__name__, ("amp",))
