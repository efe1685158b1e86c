"""A loader that is given another's state goes on exactly as that one does."""

import io
import random
import subprocess
import sys
from copy import deepcopy
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import andon
from andon.utils import data
from andon.utils.data import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def augmented(index):
    return index, andon.rand(1).item(), random.random(), np.random.rand()


class Samples(data.Dataset):
    def __len__(self):
        return 11

    def __getitem__(self, index):
        return augmented(index)


class Stream(data.IterableDataset):
    """Shuffles itself, and is of another length in each worker."""

    def order(self):
        worker = getattr(data.get_worker_info(), "id", 0)
        return random.sample(range(100 * worker, 100 * worker + 50), [7, 2][worker])

    def __iter__(self):
        return map(augmented, self.order())


class StatefulStream(Stream):
    """Its first samples cannot be made again, since `offset` never goes back."""

    def __init__(self):
        self.left, self.offset = None, 0

    def __iter__(self):
        if self.left is None:
            self.left = self.order()
        while self.left:
            self.offset += 1000
            yield augmented(self.left.pop() + self.offset)
        self.left = None

    def state_dict(self):
        return {"left": self.left, "offset": self.offset}

    def load_state_dict(self, state):
        vars(self).update(state)


class PrivateSampler:
    def __init__(self):
        self.rng = random.Random(random.random())

    def __iter__(self):
        return iter(self.rng.sample(range(11), 9))


class StatefulSampler(PrivateSampler):
    def state_dict(self):
        return {"rng": self.rng.getstate()}

    def load_state_dict(self, state):
        self.rng.setstate(state["rng"])


def generator():
    return andon.Generator().manual_seed(random.getrandbits(32))


SETUPS = {
    "shuffled": lambda: {"dataset": Samples(), "shuffle": True},
    "generator": lambda: {"dataset": Samples(), "shuffle": True, "generator": generator()},
    "replacement": lambda: {
        "dataset": Samples(),
        "sampler": data.RandomSampler(range(11), True, 70, generator()),
        "batch_size": 16,
        "drop_last": True,
    },
    "own sampler": lambda: {"dataset": Samples(), "sampler": StatefulSampler()},
    "stream": lambda: {"dataset": Stream()},
    "stream with a state": lambda: {"dataset": StatefulStream()},
}
WORKERS = {
    "no workers": {},
    "workers": {"num_workers": 2, "multiprocessing_context": "fork"},
    "persistent": {"num_workers": 2, "multiprocessing_context": "fork", "persistent_workers": True},
}


def seed(value):
    andon.manual_seed(value)
    random.seed(value)
    np.random.seed(value)


def through_a_file(state):
    file = io.BytesIO()
    andon.save(state, file)
    file.seek(0)
    return andon.load(file, weights_only=True)


def train(loader, epochs):
    """Yields each batch, then None at each epoch's end. A step draws too, as dropout does."""
    for _ in range(epochs):
        for batch in loader:
            yield batch, andon.rand(1).item()
        yield None


@pytest.mark.parametrize(
    ("setup", "workers"),
    [
        *((setup, workers) for setup in SETUPS for workers in ("no workers", "persistent")),
        *((setup, "workers") for setup in ("shuffled", "generator", "stream")),
    ],
)
def test_resuming_anywhere_changes_nothing(setup, workers):
    def build(value):
        seed(value)
        return DataLoader(
            **{"batch_size": 2, "collate_fn": list} | SETUPS[setup]() | WORKERS[workers]
        )

    loader = build(0)
    events, states = [], [loader.state_dict()]
    for event in train(loader, 3):
        events.append(event)
        states.append(loader.state_dict())
    if not loader.num_workers:
        assert events == list(train(build(0), 3))

    # A fork costs more than all the rest, so workers get only the second epoch's special places:
    # before it, when one worker has given nothing, late in it, and after its last batch.
    length = len(events) // 3
    special = [length, length + 1, 2 * length - 2, 2 * length - 1]
    for done in special if loader.num_workers else range(2 * length + 1):
        loader = build(1)
        loader.load_state_dict(through_a_file(states[done]))
        assert loader.state_dict() == states[done]
        steps = train(loader, 3 - events[:done].count(None))
        assert next(steps) == events[done]
        assert loader.state_dict() == states[done + 1]
        assert list(steps) == events[done + 1 :]


def shuffled(length=20, **options):
    return DataLoader(
        range(length), **{"batch_size": 3, "shuffle": True, "collate_fn": list} | options
    )


def test_a_state_outlasts_its_iterator_and_can_be_loaded_twice():
    loader = shuffled(**WORKERS["persistent"])
    head = list(islice(loader, 2))
    state = loader.state_dict()
    unchanged = deepcopy(state)
    rests = []
    for _ in range(2):
        loader.load_state_dict(state)
        rests.append(list(loader))
    assert rests[0] == rests[1] and state == unchanged
    assert sorted(index for batch in head + rests[0] for index in batch) == list(range(20))


def test_draws_between_iter_and_the_first_batch_do_no_harm():
    loader, other = shuffled(), shuffled()
    epoch = iter(loader)
    andon.rand(5)
    next(epoch)
    other.load_state_dict(loader.state_dict())
    assert list(other) == list(epoch)


@pytest.mark.parametrize(("before", "after"), [(0, 2), (3, 0), (3, 1)])
def test_the_number_of_workers_may_change(before, after):
    loader, other = shuffled(num_workers=before), shuffled(num_workers=after)
    epoch = iter(loader)
    next(epoch)
    with pytest.warns(UserWarning, match=f"from {before} workers and this loader has {after}"):
        other.load_state_dict(loader.state_dict())
    assert list(other) == list(epoch)


def test_out_of_order_resumes_with_the_batches_not_yet_seen():
    release = andon.multiprocessing.get_context("fork").Event()
    options = {"in_order": False, "shuffle": False, **WORKERS["workers"]}
    loader = shuffled(collate_fn=lambda batch: (batch[0] or release.wait()) and batch, **options)
    epoch = iter(loader)
    seen = [batch[0] for batch in islice(epoch, 3)]
    other = shuffled(**options)
    other.load_state_dict(loader.state_dict())
    release.set()
    assert 0 not in seen and sorted(seen + [batch[0] for batch in other]) == list(range(0, 20, 3))


def test_what_cannot_be_repeated_is_refused():
    def resumed(first, second):
        loader, other = DataLoader(**first), DataLoader(**second)
        list(islice(loader, 3))
        other.load_state_dict(loader.state_dict())
        return list(other)

    seed(0)
    with pytest.raises(RuntimeError, match="does not repeat the saved epoch"):
        resumed(*({"dataset": range(11), "sampler": PrivateSampler()} for _ in range(2)))
    shorter = Stream()
    shorter.order = lambda: [1]
    with pytest.raises(RuntimeError, match="at least 3 batches, got 1"):
        resumed({"dataset": Stream()}, {"dataset": shorter})


@pytest.mark.parametrize("form", [np.array, andon.tensor, lambda batch: [(i, "a") for i in batch]])
def test_another_order_is_noticed_in_batches_of_any_form(form):
    def loader_of(*batches):
        return DataLoader(Samples(), batch_sampler=list(map(form, batches)), collate_fn=len)

    loader, same, other = (loader_of(first, [2, 3]) for first in ([0, 1], [0, 1], [1, 0]))
    next(iter(loader))
    same.load_state_dict(loader.state_dict())
    other.load_state_dict(loader.state_dict())
    assert list(same) == [2]
    with pytest.raises(RuntimeError, match="does not repeat the saved epoch"):
        iter(other)


def test_a_state_from_within_any_call_resumes():
    """As one that a signal's handler takes. The batch that is on its way may count as handed out."""
    loader, states = shuffled(6, shuffle=False), []
    epoch = iter(loader)
    sys.setprofile(lambda *_: states.append(loader.state_dict()))
    try:
        next(epoch)
    finally:
        sys.setprofile(None)
    for state in states:
        loader.load_state_dict(state)
        assert list(loader) in ([[0, 1, 2], [3, 4, 5]], [[3, 4, 5]])


HALFWAY_IMPORT = """
import sys, threading, time
from andon.utils.data import DataLoader

class Slow:
    def find_spec(self, name, *_):
        if name == "numpy.random.mtrand":
            is_halfway.set()
            time.sleep(0.2)

is_halfway = threading.Event()
sys.meta_path.insert(0, Slow())
threading.Thread(target=__import__, args=["numpy.random"]).start()
assert is_halfway.wait(60) and "numpy" in DataLoader([0]).state_dict()["rng"]
"""


def test_another_thread_may_be_importing_numpy():
    subprocess.run([sys.executable, "-c", HALFWAY_IMPORT], check=True, timeout=120)


@pytest.mark.parametrize(
    ("cause", "state"),
    [
        ("expected dataset length 20, got 21", lambda: shuffled(21).state_dict()),
        ("expected batch_size 3, got 4", lambda: shuffled(batch_size=4).state_dict()),
        ("'RandomSampler', got 'SequentialSampler'", lambda: shuffled(shuffle=False).state_dict()),
        ("expected generators 0, got 1", lambda: shuffled(generator=generator()).state_dict()),
        ("format version 1, got 2", lambda: shuffled().state_dict() | {"version": 2}),
        (r"keys \[.*\], got \['weight'\]", lambda: {"weight": 1}),
        (r"keys \[.*\], got NoneType", lambda: None),
    ],
)
def test_another_loaders_state_is_refused(cause, state):
    loader, foreign = shuffled(), state()
    andon.rand(1)
    before = loader.state_dict()
    with pytest.raises(ValueError, match=cause):
        loader.load_state_dict(foreign)
    assert loader.state_dict() == before


def test_a_state_of_format_version_1_still_loads():
    """The fixture is from after two batches of this loader, with seed 0."""
    loader = shuffled(num_workers=1)
    andon.manual_seed(0)
    expected = list(loader)[2:] + list(loader)
    loader.load_state_dict(andon.load(Path(__file__).parent / "fixtures/loader_state_1.pt"))
    assert list(loader) + list(loader) == expected
