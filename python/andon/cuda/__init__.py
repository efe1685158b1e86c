"""What scripts ask about GPUs before they choose a device. This build has no CUDA back end."""

from .._missing import explain_missing_names


def is_available() -> bool:
    return False


def is_initialized() -> bool:
    return False


def device_count() -> int:
    return 0


def manual_seed(seed: int) -> None:
    """Seeds the current GPU's generator. As in PyTorch, it is safe to call where there is none."""


def manual_seed_all(seed: int) -> None:
    """Seeds every GPU's generator. As in PyTorch, it is safe to call where there is none."""


def empty_cache() -> None:
    """Frees idle GPU memory, of which there is none."""


explain_missing_names(__name__, ("amp",))
