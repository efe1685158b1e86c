"""Where a loader stands, and the checks on a saved copy of that."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from .fetch import thaw

FORMAT_VERSION = 1


class _Record:
    """A dataclass that goes into a state dict field by field."""

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_dict(cls: Any, saved: Any) -> Any:
        check_keys(saved, [each.name for each in fields(cls)])
        return cls(**saved)


@dataclass
class WorkerProgress(_Record):
    """A worker, or a main process that has none, just after its last batch that was handed out."""

    batches: int = 0
    has_ended: bool = False
    #: Its random streams, as the epoch began and now. None stands for freshly seeded.
    first_rng: dict[str, Any] | None = None
    rng: dict[str, Any] | None = None
    #: From `frozen_state`, if its copy of the dataset has a state.
    dataset: bytes | Exception | None = None

    def continued(self) -> WorkerProgress:
        """The same worker at the start of the next epoch."""
        return WorkerProgress(first_rng=self.rng, rng=self.rng, dataset=self.dataset)

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"dataset": _thawed(self.dataset)}

    @classmethod
    def from_dict(cls, saved: Any) -> Self:
        progress: Self = super().from_dict(saved)
        progress.dataset = _frozen(progress.dataset)
        return progress


@dataclass
class Progress(_Record):
    """One epoch. A sampler is resumed by running it again from the same random state."""

    opened_for_workers: bool
    #: False if persistent workers go on from an earlier epoch.
    draws_seed: bool
    workers: list[WorkerProgress]
    seed: int = 0
    is_over: bool = False
    #: The main process's random streams at `iter`, and when the first item was drawn.
    opening_rng: dict[str, Any] | None = None
    first_rng: dict[str, Any] | None = None
    #: From `frozen_state`, at `iter`, for each sampler that has a state.
    samplers: list[Any] = field(default_factory=list)
    #: Items taken from the sampler, their checksum, and whether it has run out.
    drawn: int = 0
    checksum: int = 0
    is_exhausted: bool = False
    #: The numbers of the items that were drawn, but whose batches are not yet handed out.
    pending: list[int] = field(default_factory=list)
    #: For a stream, the worker whose batch is next.
    turn: int = 0

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {
            "workers": [worker.as_dict() for worker in self.workers],
            "samplers": list(map(_thawed, self.samplers)),
            "pending": list(self.pending),
        }

    @classmethod
    def from_dict(cls, saved: Any) -> Self:
        progress: Self = super().from_dict(saved)
        progress.workers = list(map(WorkerProgress.from_dict, progress.workers))
        progress.samplers = list(map(_frozen, progress.samplers))
        progress.pending = list(progress.pending)
        return progress


def _thawed(frozen: bytes | Exception | None) -> Any:
    return None if frozen is None else thaw(frozen)


def _frozen(state: Any) -> bytes | None:
    return None if state is None else pickle.dumps(state)


def check_keys(saved: Any, expected: list[str]) -> None:
    actual = sorted(map(str, saved)) if isinstance(saved, Mapping) else type(saved).__name__
    if actual != sorted(expected):
        raise ValueError(
            f"DataLoader.load_state_dict: expected a dict with the keys {sorted(expected)}, got"
            f" {actual}"
        )


def check_state(state: Any, signature: dict[str, Any]) -> None:
    """Raises unless `state` is of this format, and from a loader with this signature."""
    version = state.get("version", FORMAT_VERSION) if isinstance(state, Mapping) else FORMAT_VERSION
    if version != FORMAT_VERSION:
        raise ValueError(
            f"DataLoader.load_state_dict: expected format version {FORMAT_VERSION}, got {version!r}"
        )
    check_keys(state, ["version", "loader", "num_workers", "rng", "parts", "epoch"])
    check_keys(state["loader"], list(signature))
    differences = [
        f"expected {name} {value!r}, got {state['loader'][name]!r}"
        for name, value in signature.items()
        if value != state["loader"][name]
    ]
    if differences:
        raise ValueError(
            "DataLoader.load_state_dict: the state is from a different loader: "
            + "; ".join(differences)
        )
