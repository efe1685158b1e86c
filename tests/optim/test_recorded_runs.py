"""Every optimizer and scheduler gives the same bits on any thread count and instruction set.

`recorded_runs.pt` holds short runs with a checkpoint from the middle of each. C++ repeats and
resumes them in tests/cpp/serialize/training_state_test.cpp. After a deliberate change of bits,
`python tests/optim/test_recorded_runs.py record` writes the file anew.
"""

import copy
import os
import subprocess
import sys
from pathlib import Path

import pytest
from schedule_table import SCHEDULES, build, run

import andon

RECORD = Path(__file__).with_name("recorded_runs.pt")
OPTIMIZERS = {
    "SGD": {"momentum": 0.9},
    "Adam": {"amsgrad": True},
    "AdamW": {},
    "Adagrad": {"lr_decay": 0.1},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Adadelta": {"weight_decay": 0.1},
    "Adamax": {},
    "NAdam": {"momentum_decay": 0.3},
    "RAdam": {},
    "ASGD": {"t0": 2},
    "Rprop": {},
    "LBFGS": {"max_iter": 2, "max_eval": 6, "history_size": 2, "line_search_fn": "strong_wolfe"},
}


def train(name, size):
    param = andon.arange(size, dtype=andon.float32).div(size).requires_grad_()
    optimizer = getattr(andon.optim, name)([param], lr=0.05, **OPTIMIZERS[name])

    def closure():
        optimizer.zero_grad()
        loss = (param * param - 2).square().sum()
        loss.backward()
        return loss

    for step in range(8):
        if step == 3:
            record = {
                "middle": param.detach().clone(),
                "state": copy.deepcopy(optimizer.state_dict()),
            }
        optimizer.step(closure)
    return record | {"end": param.detach()}


def schedule(name):
    scheduler = build(andon, SCHEDULES[name], "Adam" if "-" in name else "SGD")
    history = run(scheduler, range(7))
    state = copy.deepcopy([scheduler.optimizer.state_dict(), scheduler.state_dict()])
    return {
        "optimizer": state[0],
        "state": state[1],
        "history": history + run(scheduler, range(7, 17)),
    }


def short_runs():
    return {name: train(name, 5) for name in OPTIMIZERS} | {
        name: schedule(name) for name in SCHEDULES
    }


def outcomes(runs):
    return {name: each.get("history") or each["end"].tolist() for name, each in runs.items()}


def test_every_optimizer_is_recorded():
    assert set(OPTIMIZERS) == {name for name in andon.optim.__all__ if name[0].isupper()} - {
        "Optimizer"
    }


def test_the_same_bits_everywhere():
    from harness.same_bits import THREAD_COUNTS, usable_instruction_sets

    printed = set()
    for isa in usable_instruction_sets():
        child = subprocess.run(
            [sys.executable, __file__, *map(str, THREAD_COUNTS)],
            env=os.environ | {"ANDON_CPU_ISA": isa, "PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
        )
        if child.returncode != 0:
            pytest.fail(f"on {isa}: {child.stderr}", pytrace=False)
        printed |= set(child.stdout.splitlines())
    assert sorted(line.split()[0] for line in printed) == sorted(OPTIMIZERS)


if __name__ == "__main__" and sys.argv[1:] == ["record"]:
    andon.save(short_runs(), RECORD)
elif __name__ == "__main__":
    recorded = outcomes(andon.load(RECORD))
    changed = [
        name for name, values in outcomes(short_runs()).items() if values != recorded.get(name)
    ]
    assert not changed, f"these differ from the record: {changed}"
    for threads in map(int, sys.argv[1:]):
        andon.set_num_threads(threads)
        for name in OPTIMIZERS:
            print(name, andon.fingerprint(train(name, 70_001)["end"]))
