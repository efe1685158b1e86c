"""Learning-rate schedulers: PyTorch's values and state, resuming, subclasses and misuse."""

import copy
import io
import math
import warnings

import numpy as np
import pytest
from schedule_table import SCHEDULES, build, run, settings

import andon

# In both libraries, a sequence within a sequence steps its first part once too often.
pytestmark = pytest.mark.filterwarnings("ignore:Detected call")
every_schedule = pytest.mark.parametrize("make", SCHEDULES.values(), ids=SCHEDULES)


def assert_alike(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_alike(actual[key], expected[key])
    elif isinstance(expected, list | tuple):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_alike(ours, theirs)
    else:
        assert actual == pytest.approx(expected, rel=1e-12, abs=1e-16)


def checkpoint(lib, scheduler):
    file = io.BytesIO()
    lib.save([scheduler.optimizer.state_dict(), scheduler.state_dict()], file)
    return io.BytesIO(file.getvalue())


def resumed(lib, make, file):
    scheduler = build(lib, make)
    optimizer_state, scheduler_state = lib.load(file)
    scheduler.optimizer.load_state_dict(optimizer_state)
    scheduler.load_state_dict(scheduler_state)
    return scheduler


def test_every_scheduler_is_in_the_table():
    names = {name.partition("-")[0] for name in SCHEDULES}
    assert names == set(andon.optim.lr_scheduler.__all__) - {"LRScheduler"}


def test_no_scheduler_is_missing(torch):
    assert set(andon.optim.lr_scheduler.__all__) == set(torch.optim.lr_scheduler.__all__)


@every_schedule
@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
def test_rates_and_state_match_pytorch(torch, make, optimizer):
    ours, theirs = build(andon, make, optimizer), build(torch, make, optimizer)
    assert_alike(run(ours, range(17)), run(theirs, range(17)))
    assert_alike(ours.get_last_lr(), theirs.get_last_lr())
    assert_alike(ours.state_dict(), theirs.state_dict())
    assert_alike(ours.optimizer.state_dict(), theirs.optimizer.state_dict())


@every_schedule
def test_each_library_resumes_from_the_other(torch, make):
    for source, target in (andon, torch), (torch, andon):
        original = build(source, make)
        run(original, range(7))
        twin = resumed(target, make, checkpoint(source, original))
        assert_alike(run(twin, range(7, 17)), run(original, range(7, 17)))


@every_schedule
@pytest.mark.parametrize("epoch", [0, 3, 8])
def test_a_resumed_schedule_has_the_same_bits(make, epoch):
    original = build(andon, make)
    run(original, range(epoch))
    twins = [resumed(andon, make, checkpoint(andon, original)), copy.deepcopy(original)]
    expected = run(original, range(epoch, 17))
    assert [run(twin, range(epoch, 17)) for twin in twins] == [expected, expected]


@pytest.mark.parametrize(
    "name", [name for name in SCHEDULES if not name.startswith(("Seq", "Chain", "Reduce"))]
)
def test_explicit_epochs_and_last_epoch_match_pytorch(torch, name):
    class Resuming:
        def __init__(self, module):
            self.module = module

        def __getattr__(self, name):
            return lambda *args, **kwargs: getattr(self.module, name)(*args, **kwargs, last_epoch=5)

    def history(lib):
        scheduler = build(lib, SCHEDULES[name])
        values = run(scheduler, range(5))
        later = SCHEDULES[name](Resuming(lib.optim.lr_scheduler), scheduler.optimizer)
        values += run(later, range(8))
        with warnings.catch_warnings(action="ignore"):
            for epoch in 9, 0, 2, 4.5, 14, 1:
                later.step(epoch)
                values += settings(later)
        return values

    assert_alike(history(andon), history(torch))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda s, o: s.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
        (lambda s, o: s.StepLR(o, np.int64(2), np.float32(0.5)), [1, 1, 0.5, 0.5, 0.25]),
        (lambda s, o: s.MultiStepLR(o, np.array([1, 3, 3]), 0.5), [1, 0.5, 0.5, 0.125, 0.125]),
        (lambda s, o: s.LinearLR(o, 0.25, 1, 3), [0.25, 0.5, 0.75, 1, 1]),
        (lambda s, o: s.PolynomialLR(o, 2, 2), [1, 0.25, 0, 0, 0]),
        (lambda s, o: s.CosineAnnealingLR(o, 2), [1, 0.5, 0, 0.5, 1]),
        (lambda s, o: s.CosineAnnealingWarmRestarts(o, 2), [1, 0.5, 1, 0.5, 1]),
        (lambda s, o: s.CyclicLR(o, 1, 3, 2), [1, 2, 3, 2, 1]),
    ],
)
@pytest.mark.parametrize("is_tensor", [False, True])
def test_schedules_by_hand(lib, make, expected, is_tensor):
    rate = lib.tensor(1.0) if is_tensor else 1.0
    optimizer = lib.optim.SGD([lib.ones(1)], lr=rate)
    scheduler = make(lib.optim.lr_scheduler, optimizer)
    rates = []
    for _ in expected:
        rates.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    assert [float(each) for each in rates] == pytest.approx(expected, abs=1e-6)
    assert not is_tensor or optimizer.param_groups[0]["lr"] is rate


def test_a_subclass_and_a_group_added_later(lib):
    class Warmup(lib.optim.lr_scheduler._LRScheduler):
        def get_lr(self):
            return [base * min(1, self._step_count / 4) for base in self.base_lrs]

    warmup = build(lib, lambda s, o: Warmup(o))
    assert run(warmup, range(5))[2::4] == [0.125, 0.25, 0.375, 0.5, 0.5]
    decay = lib.optim.lr_scheduler.ExponentialLR(warmup.optimizer, 0.5)
    warmup.optimizer.add_param_group({"params": [lib.ones(1)], "lr": 4})
    decay.step()
    assert decay.get_last_lr() == [0.025, 0.25, 2]
    with pytest.raises(ValueError):
        warmup.step()


def test_warnings(lib):
    scheduler = build(lib, SCHEDULES["StepLR"])
    with pytest.warns(UserWarning, match=r"`lr_scheduler.step\(\)` before `optimizer.step\(\)`"):
        scheduler.step()
    with pytest.warns(UserWarning, match="The epoch parameter"):
        scheduler.step(4)
    with pytest.warns(UserWarning, match="get_last_lr"):
        scheduler.get_lr()
    with warnings.catch_warnings(action="error"):
        run(build(lib, SCHEDULES["SequentialLR"]), range(6))


def test_edges_that_have_an_answer():
    restarts = build(andon, lambda s, o: s.CosineAnnealingWarmRestarts(o, 1, 3))
    restarts.step(1 + 3 + 9 + 27 + 81)
    assert restarts.get_last_lr() == [0.05, 0.5]
    assert run(build(andon, lambda s, o: s.ConstantLR(o, 0, 2)), range(3))[::4] == [0, 0, 0.05]
    assert build(andon, lambda s, o: s.OneCycleLR(o, 2, 10, pct_start=0.1)).get_last_lr() == [2, 2]


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (TypeError, lambda s, o: s.StepLR([o], 1)),
        (KeyError, lambda s, o: s.StepLR(o, 1, last_epoch=3)),
        (ValueError, lambda s, o: s.LambdaLR(o, [abs])),
        (TypeError, lambda s, o: s.MultiplicativeLR(o, 0.5)),
        (ValueError, lambda s, o: s.ConstantLR(o, 1.5)),
        (ValueError, lambda s, o: s.LinearLR(o, 0)),
        (ValueError, lambda s, o: s.CosineAnnealingWarmRestarts(o, 0)),
        (ValueError, lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 1.5)),
        (ValueError, lambda s, o: s.CosineAnnealingWarmRestarts(o, 2).step(-1)),
        (ValueError, lambda s, o: s.CyclicLR(o, 0.1, 1, mode="square")),
        (ValueError, lambda s, o: s.CyclicLR(type(o)([{"params": []}]), [1, 2], 3)),
        (ValueError, lambda s, o: s.OneCycleLR(o, 1)),
        (ValueError, lambda s, o: s.OneCycleLR(o, 1, 10, pct_start=1.5)),
        (ValueError, lambda s, o: s.OneCycleLR(o, 1, 10, anneal_strategy="step")),
        (ValueError, lambda s, o: run(s.OneCycleLR(o, 1, 10), range(11))),
        (ValueError, lambda s, o: s.ReduceLROnPlateau(o, factor=1)),
        (ValueError, lambda s, o: s.ReduceLROnPlateau(o, "lowest")),
        (ValueError, lambda s, o: s.SequentialLR(o, [s.StepLR(o, 1)], [3])),
        (ValueError, lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)])),
        (ValueError, lambda s, o: s.ChainedScheduler([s.StepLR(o, 1)], copy.deepcopy(o))),
    ],
)
def test_misuse(lib, error, make):
    with pytest.raises(error):
        build(lib, make)


def test_cycling_momentum_needs_some(lib):
    with pytest.raises(ValueError, match="momentum"):
        build(lib, SCHEDULES["OneCycleLR"], "Adagrad")


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("step_size", lambda s, o: run(s.StepLR(o, 0), [0])),
        ("T_max", lambda s, o: run(s.CosineAnnealingLR(o, 0), [0])),
        ("step_size_up", lambda s, o: s.CyclicLR(o, 0.1, 1, 0)),
        ("finite", lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2).step(math.inf)),
    ],
)
def test_a_degenerate_schedule_names_its_fault(name, make):
    with pytest.raises(ValueError, match=name):
        build(andon, make)


@pytest.mark.parametrize("options", [(5, "cos"), (5, "linear"), (0, "cos")])
def test_swa_rates_match_pytorch(torch, options):
    ours, theirs = (
        build(lib, lambda s, o, lib=lib: lib.optim.swa_utils.SWALR(o, [0.2, 0.01], *options))
        for lib in (andon, torch)
    )
    assert_alike(run(ours, range(9)), run(theirs, range(9)))
    assert_alike(ours.state_dict(), theirs.state_dict())
