import numpy as np
import pytest

import andon

INF, NAN = float("inf"), float("nan")


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda t: t.tensor([1.0, -20.0]), "tensor([  1., -20.])"),
        (lambda t: t.tensor([0.5, NAN, -INF]), "tensor([0.5000,    nan,   -inf])"),
        (lambda t: t.tensor([1e-5, 1.0]), "tensor([1.0000e-05, 1.0000e+00])"),
        (lambda t: t.tensor([[True], [False]]), "tensor([[ True],\n        [False]])"),
        (lambda t: t.tensor(3, dtype=t.int8), "tensor(3, dtype=torch.int8)"),
        (lambda t: t.zeros(0, 2).long(), "tensor([], size=(0, 2), dtype=torch.int64)"),
        (lambda t: t.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
        (lambda t: t.ones(1, requires_grad=True), "tensor([1.], requires_grad=True)"),
        (lambda t: 3 - t.ones(1, requires_grad=True), "tensor([2.], grad_fn=<RsubBackward1>)"),
        (lambda t: t.ones(1, requires_grad=True) + 1, "tensor([2.], grad_fn=<AddBackward0>)"),
    ],
)
def test_known_texts(lib, make, text):
    assert repr(make(lib)) == text


SHAPES = [
    (),
    (0,),
    (7,),
    (9,),
    (40,),
    (3, 13),
    (2, 2, 3),
    (1001,),
    (40, 40),
    (7, 2, 100),
    (2, 0, 3),
]
OPTIONS = [
    {},
    {"profile": "short"},
    {"precision": 8, "linewidth": 40},
    {"sci_mode": True},
    {"sci_mode": False},
    {"threshold": 5, "edgeitems": 1},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_random_tensors_print_alike(torch, options):
    rng = np.random.default_rng(0)
    try:
        for lib in (andon, torch):
            lib.set_printoptions(**options)
        for _ in range(400):
            values = rng.normal(size=SHAPES[rng.integers(len(SHAPES))]) * 10.0 ** rng.integers(
                -6, 10
            )
            if rng.random() < 0.3:
                values = np.round(values)
            dtype = rng.choice(
                ["float32", "float64", "float16", "bfloat16", "int64", "int32", "bool"]
            )
            if "float" in dtype and rng.random() < 0.3:
                values = np.where(
                    rng.random(values.shape) < 0.3, rng.choice([0, NAN, -INF]), values
                )
            tracked = "float" in dtype and rng.random() < 0.5
            ours, theirs = (
                lib.tensor(np.asarray(values)).to(getattr(lib, dtype)).requires_grad_(bool(tracked))
                for lib in (andon, torch)
            )
            assert repr(ours) == repr(theirs)
    finally:
        for lib in (andon, torch):
            lib.set_printoptions(profile="default")
