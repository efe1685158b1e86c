"""Datasets, samplers, collation and the loader."""

from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import andon

Point = namedtuple("Point", "x y")


def rows(lib, count=23):
    return lib.utils.data.TensorDataset(lib.arange(count), lib.arange(count * 2.0).view(2, -1).T)


def stream(lib, count):
    class Stream(lib.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(count))

        def __len__(self):
            return count

    return Stream()


def batches(loader):
    return [batch.tolist() for batch in loader]


ORDERS = {
    "sequential": lambda d, ds, g: {"generator": g},
    "shuffled": lambda d, ds, g: {"shuffle": True, "generator": g},
    "drop_last": lambda d, ds, g: {"shuffle": True, "drop_last": True, "generator": g},
    "workers": lambda d, ds, g: {"shuffle": True, "num_workers": 1, "generator": g},
    "persistent": lambda d, ds, g: {
        "shuffle": True,
        "num_workers": 1,
        "persistent_workers": True,
        "generator": g,
    },
    "replacement": lambda d, ds, g: {"sampler": d.RandomSampler(ds, True, 70, g)},
    "oversampled": lambda d, ds, g: {"sampler": d.RandomSampler(ds, False, 50, g)},
    "subset": lambda d, ds, g: {"sampler": d.SubsetRandomSampler([1, -2, 5, 8, 9, 11], g)},
    "weighted": lambda d, ds, g: {"sampler": d.WeightedRandomSampler(range(23), 12, True, g)},
    "weighted_once": lambda d, ds, g: {"sampler": d.WeightedRandomSampler(range(23), 12, False, g)},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("has_generator", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_seeded_order_matches_pytorch(torch, order, has_generator):
    def run(lib):
        lib.manual_seed(11)
        generator = lib.Generator().manual_seed(4) if has_generator else None
        dataset, _ = lib.utils.data.random_split(
            rows(lib, 30), [23, 7], generator or lib.default_generator
        )
        loader = lib.utils.data.DataLoader(
            dataset, 4, **ORDERS[order](lib.utils.data, dataset, generator)
        )
        seen = [len(loader)]
        for _ in range(2):
            epoch = iter(loader)
            seen.append(lib.rand(1).item())
            seen += [[part.tolist() for part in batch] for batch in epoch]
        return seen, lib.rand(1).item(), lib.rand(1, generator=generator).item()

    assert run(andon) == run(torch)


def test_a_shuffled_epoch_visits_each_sample_once(lib):
    lib.manual_seed(0)
    loader = lib.utils.data.DataLoader(rows(lib), batch_size=5, shuffle=True)
    epochs = [lib.cat([ids for ids, _ in loader]).tolist() for _ in range(2)]
    assert sorted(epochs[0]) == list(range(23)) and epochs[0] != epochs[1]
    assert len(loader) == 5


def test_a_tensor_dataset_is_gathered_as_it_would_be_collated(monkeypatch):
    data = andon.utils.data
    dataset = data.Subset(rows(andon), np.array([7, 2, 9], np.int16))
    expected = data.default_collate([dataset[i] for i in range(3)])
    monkeypatch.setattr(andon, "stack", None)
    (batch,) = data.DataLoader(dataset, batch_size=3)
    assert type(batch) is list and all(map(andon.equal, batch, expected))
    assert all(part.is_contiguous() for part in batch)


def test_a_subclass_of_tensor_dataset_keeps_its_getitem(lib):
    class Doubled(lib.utils.data.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 2

    assert batches(lib.utils.data.DataLoader(Doubled(lib.arange(3)), 2)) == [[0, 2], [4]]


def test_streams_and_unbatched_loading(lib):
    loader = lib.utils.data.DataLoader
    assert batches(loader(stream(lib, 3) + stream(lib, 2), 2)) == [[0, 1], [2, 0], [1]]
    assert batches(loader(stream(lib, 3), 2, drop_last=True)) == [[0, 1]]
    assert len(loader(stream(lib, 5), 2)) == 3
    assert list(loader(stream(lib, 2), None)) == [0, 1]
    assert batches(loader([np.arange(2)], None)) == [[0, 1]]
    assert list(loader("abc", batch_sampler=[[2, 0], [1]], collate_fn="".join)) == ["ca", "b"]


def test_collate_keeps_structure(lib):
    samples = [
        OrderedDict(
            point=Point(i, i / 2),
            array=np.full(2, i, np.uint8),
            more=(f"n{i}", np.float32(i), i > 0),
        )
        for i in range(2)
    ]
    batch = lib.utils.data.default_collate(samples)
    assert [type(part) for part in (batch, batch["point"], batch["more"])] == [
        OrderedDict,
        Point,
        list,
    ]
    tensors = [*batch["point"], batch["array"], *batch["more"][1:]]
    dtypes = [lib.int64, lib.float64, lib.uint8, lib.float32, lib.bool]
    assert [tensor.dtype for tensor in tensors] == dtypes
    assert batch["array"].tolist() == [[0, 0], [1, 1]] and batch["more"][0] == ("n0", "n1")


def test_datasets_combine_and_split(lib):
    data = lib.utils.data
    joined = data.ConcatDataset(["ab", "", "cde"])
    assert [joined[i] for i in (0, 2, -1)] == ["a", "c", "e"]
    assert data.StackDataset(letter="ab", number=[1, 2])[1] == {"letter": "b", "number": 2}
    parts = data.random_split(range(10), [0.35, 0.35, 0.3])
    assert [len(part) for part in parts] == [4, 3, 3]
    assert sorted(sample for part in parts for sample in part) == list(range(10))


def test_collation_can_be_extended(lib, monkeypatch):
    def join(batch, *, collate_fn_map):
        return sum(batch)

    collate = lib.utils.data._utils.collate
    assert collate.collate([{"a": True}, {"a": 2}], collate_fn_map={int: join}) == {"a": 3}
    monkeypatch.setitem(collate.default_collate_fn_map, lib.Tensor, join)
    ((total, _),) = lib.utils.data.DataLoader(rows(lib, 4), 4)
    assert total.item() == 6


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (ValueError, lambda lib, d: d.DataLoader([1], batch_size=0)),
        (ValueError, lambda lib, d: d.DataLoader([1], num_workers=-1)),
        (ValueError, lambda lib, d: d.DataLoader([1], prefetch_factor=2)),
        (ValueError, lambda lib, d: d.DataLoader([1], num_workers=1, multiprocessing_context="x")),
        (TypeError, lambda lib, d: d.DataLoader([1], num_workers=1, multiprocessing_context=3)),
        (AssertionError, lambda lib, d: iter(d.DataLoader([1], timeout=1))),
        (ValueError, lambda lib, d: d.DataLoader([1], shuffle=True, sampler=[0])),
        (ValueError, lambda lib, d: d.DataLoader([1], 2, batch_sampler=[[0]])),
        (ValueError, lambda lib, d: d.DataLoader([1], None, drop_last=True)),
        (ValueError, lambda lib, d: d.DataLoader([], shuffle=True)),
        (ValueError, lambda lib, d: d.DataLoader(stream(lib, 1), shuffle=True)),
        (ValueError, lambda lib, d: setattr(d.DataLoader([1]), "batch_size", 2)),
        (ValueError, lambda lib, d: d.random_split(range(3), [1, 1])),
        (IndexError, lambda lib, d: list(d.DataLoader(rows(lib), sampler=[23]))),
        (IndexError, lambda lib, d: d.ConcatDataset(["a"])[1]),
        (AssertionError, lambda lib, d: d.TensorDataset(lib.ones(2), lib.ones(3))),
        (RuntimeError, lambda lib, d: d.default_collate([[1], [1, 2]])),
        (RuntimeError, lambda lib, d: d.default_collate([lib.ones(1), lib.ones(2)])),
        (TypeError, lambda lib, d: d.default_collate([None])),
        (TypeError, lambda lib, d: d.default_collate([np.array(["a"])])),
    ],
)
def test_misuse(lib, error, misuse):
    with pytest.raises(error):
        misuse(lib, lib.utils.data)
