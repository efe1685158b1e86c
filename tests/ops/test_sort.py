from math import inf, nan

import numpy as np
import pytest

import andon
from harness import FLOATS, NUMBERS, Args, Op, Raises, T, Values

SPECIAL = Values([1, nan, 0.0, -inf, -0.0, nan, inf, 0.0, -1, 1], grad=False)
SAMPLES = [
    Args(T(3, 5)),
    Args(T(70, 3), dim=0),
    Args(T(2, 7, 3), dim=1),
    Args(T()),
    Args(Values([2, 1, 2, 1, 2])),
    Args(SPECIAL).only(FLOATS),
]
# PyTorch orders ties only when asked to.
STABLE = [{"stable": True}, {"stable": True, "descending": True}]
LARGE = [Args(T(131, 257)), Args(T(1031, 37), dim=0)]
BAD_DIM = Raises(IndexError, T(2, 3), 2)


def distinct(*shape):
    return T(*shape, distinct=True)


OPS = [
    *(
        Op(name, samples=SAMPLES, kwargs=STABLE, errors=[BAD_DIM], large=LARGE)
        for name in ("sort", "argsort")
    ),
    *(
        Op(name, id="positional", samples=[Args(T(3, 5)), Args(T(3, 5), 0, True)])
        for name in ("sort", "argsort")
    ),
    Op(
        "topk",
        dtypes=NUMBERS,
        samples=[
            Args(distinct(3, 5), 2),
            Args(distinct(40, 2), 2, 0),
            Args(distinct(67), 67),
            Args(T(3), 0),
            Args(T(), 1),
        ],
        kwargs=[{}, {"largest": False}],
        errors=[
            Raises(RuntimeError, T(3), 4, match=r"\[0, 3\], got 4"),
            Raises(RuntimeError, T(3), -1),
            Raises(IndexError, T(3), 1, 1),
        ],
        large=[Args(T(131, 1031), 5)],
    ),
]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("length", [47, 48, 5000])
def test_ties_keep_their_order_in_every_algorithm(dtype, length):
    rng = np.random.default_rng(0)
    array = rng.choice(rng.standard_normal(length // 4) * 1e15, length).astype(dtype)
    x = andon.from_numpy(array)
    for descending in (False, True):
        expected = np.argsort(-array if descending else array, kind="stable")
        np.testing.assert_array_equal(x.argsort(descending=descending).numpy(), expected)
        for k in (1, length // 16, length // 2):
            np.testing.assert_array_equal(
                x.topk(k, largest=descending).indices.numpy(), expected[:k]
            )
