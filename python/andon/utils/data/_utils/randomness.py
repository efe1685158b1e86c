"""The process-wide random streams that samplers and transforms draw from, as plain data."""

from __future__ import annotations

import random
import sys
from array import array
from typing import Any

import andon
from andon import _C


def generator_state(generator: andon.Generator) -> bytes:
    return _C._storage_to_bytes(generator.get_state())


def set_generator_state(generator: andon.Generator, state: bytes) -> None:
    generator.set_state(_C._storage_from_bytes(state))


def global_state() -> dict[str, Any]:
    """andon's, Python's and, if it is in use, NumPy's. `weights_only` admits all of it."""
    version, words, spare_normal = random.getstate()
    state = {
        "torch": generator_state(andon.default_generator),
        "python": (version, array("I", words).tobytes(), spare_normal),
    }
    # Importing it waits for another thread that is halfway through doing so.
    numpy = numpy_random() if "numpy.random" in sys.modules else None
    # Another bit generator than the default has no state of this form.
    if numpy and (legacy := numpy.get_state(legacy=False))["bit_generator"] == "MT19937":
        twister = legacy["state"]
        state["numpy"] = (
            twister["key"].tobytes(),
            twister["pos"],
            legacy["has_gauss"],
            legacy["gauss"],
        )
    return state


def set_global_state(state: dict[str, Any]) -> None:
    set_generator_state(andon.default_generator, state["torch"])
    version, words, spare_normal = state["python"]
    random.setstate((version, tuple(array("I", words)), spare_normal))
    if "numpy" in state and (numpy := numpy_random()):
        words, *rest = state["numpy"]
        numpy.set_state(("MT19937", array("I", words), *rest))


def numpy_random() -> Any:
    """The module `numpy.random`, or None if NumPy is not installed."""
    try:
        import numpy.random
    except ImportError:
        return None
    return numpy.random


def seed_worker(base_seed: int, worker: int) -> None:
    """Gives the streams that PyTorch's worker of that number has."""
    andon.manual_seed(base_seed + worker)
    random.seed(base_seed + worker)
    if numpy := numpy_random():
        high, low = divmod(base_seed, 2**32)
        numpy.seed(numpy.SeedSequence([worker, low, high, 0]).generate_state(4))
