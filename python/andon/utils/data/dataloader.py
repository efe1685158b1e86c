"""The loader: a dataset, an order and a way to batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from numbers import Integral
from typing import Any, Generic, TypeVar

import andon
from andon import Tensor

from ._utils.collate import default_collate, default_convert
from .dataset import IterableDataset, Subset, TensorDataset, _get_samples
from .sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    _batch_count,
    _draw_seed,
    _in_batches,
)

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

T_co = TypeVar("T_co", covariant=True)

_FIXED = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers")


def get_worker_info() -> Any:
    """None, which means the main process: that is where every loader runs."""
    return None


def _warn(message: str) -> None:
    import warnings

    warnings.warn(message, stacklevel=3)


def _refuse(condition: object, rule: str) -> None:
    if condition:
        raise ValueError(f"DataLoader: {rule}")


def _gather(dataset: Any, indices: Any) -> list[Tensor] | None:
    """The collated batch, if `dataset` is a plain `TensorDataset` or a subset of one."""
    cls = type(dataset)
    if cls is Subset:
        return _gather(dataset.dataset, [dataset.indices[i] for i in indices])
    is_plain = isinstance(dataset, TensorDataset) and cls.__getitem__ is TensorDataset.__getitem__
    if not is_plain or hasattr(cls, "__getitems__") or not isinstance(indices, list):
        return None
    kinds = set(map(type, indices))
    if bool in kinds or not all(issubclass(kind, Integral) for kind in kinds):
        return None
    if not indices or min(indices) < 0:
        return None
    if not all(isinstance(tensor, Tensor) for tensor in dataset.tensors):
        return None
    rows = andon.tensor(indices, dtype=andon.int64)
    return [tensor.index_select(0, rows) for tensor in dataset.tensors]


class _Epoch:
    """One pass over a loader."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader = loader
        self._items = iter(loader._items())
        # PyTorch draws a seed for its workers here, even if there are none.
        if not (loader.persistent_workers and loader._has_started):
            _draw_seed(loader.generator)
        loader._has_started = True
        if loader.num_workers > 0 and not isinstance(loader.dataset, IterableDataset):
            # Workers would be handed their first batch now, and that is when a sampler draws.
            self._items = chain(list(islice(self._items, 1)), self._items)

    def __iter__(self) -> _Epoch:
        return self

    def __next__(self) -> Any:
        return self._loader._fetch(next(self._items))

    def __len__(self) -> int:
        return len(self._loader)


class DataLoader(Generic[T_co]):
    """Iterates over a dataset in batches. With the same seed, the order is PyTorch's.

    `batch_size=None` yields single samples. Loading happens in the calling process: with
    `num_workers` above 0 the loader warns once, and the options for workers have no effect.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: andon.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        is_ordered = shuffle or sampler is not None
        _refuse(num_workers < 0, f"num_workers must be at least 0, got {num_workers}")
        _refuse(timeout < 0, f"timeout must be at least 0, got {timeout}")
        _refuse(
            (prefetch_factor or 0) < 0, f"prefetch_factor must be at least 0, got {prefetch_factor}"
        )
        _refuse(
            num_workers == 0
            and (prefetch_factor is not None or persistent_workers or multiprocessing_context),
            "prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0",
        )
        _refuse(
            is_stream and (is_ordered or batch_sampler is not None),
            "an IterableDataset has its own order, and takes no shuffle, sampler or batch_sampler",
        )
        _refuse(shuffle and sampler is not None, "give shuffle or a sampler, not both")
        _refuse(
            batch_sampler is not None and (batch_size != 1 or is_ordered or drop_last),
            "a batch_sampler excludes batch_size, shuffle, sampler and drop_last",
        )
        _refuse(batch_size is None and drop_last, "drop_last needs a batch_size")

        if sampler is None and not is_stream:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn
        self.pin_memory = pin_memory
        self.pin_memory_device = pin_memory_device
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = 2 if prefetch_factor is None and num_workers > 0 else prefetch_factor
        self.persistent_workers = persistent_workers
        self.in_order = in_order
        self._has_started = False

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED and "_has_started" in self.__dict__:
            raise ValueError(f"DataLoader: {name} cannot change once the loader is built")
        super().__setattr__(name, value)

    def __iter__(self) -> Iterator[Any]:
        if self.num_workers > 0 and not self._has_started:
            _warn(
                "DataLoader: andon has no worker processes, so with num_workers > 0 batches load in "
                "this process, in the same order, and worker_init_fn is not called"
            )
        if self.pin_memory and not self._has_started:
            _warn("DataLoader: pin_memory=True has no effect without an accelerator")
        return _Epoch(self)

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self._items())
        stream: Any = self.dataset
        return _batch_count(len(stream), self.batch_size or 1, self.drop_last)

    def _items(self) -> Any:
        """What `_fetch` turns into batches: indices, or for a stream the samples themselves."""
        if not isinstance(self.dataset, IterableDataset):
            return self.sampler if self.batch_sampler is None else self.batch_sampler
        if self.batch_size is None:
            return self.dataset
        return _in_batches(self.dataset, self.batch_size, self.drop_last)

    def _fetch(self, item: Any) -> Any:
        dataset = self.dataset
        if isinstance(dataset, IterableDataset):
            return self.collate_fn(item)
        if self.batch_sampler is None:
            return self.collate_fn(dataset[item])
        if self.collate_fn is default_collate and (batch := _gather(dataset, item)) is not None:
            return batch
        return self.collate_fn(_get_samples(dataset, item))
