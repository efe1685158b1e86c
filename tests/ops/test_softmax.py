from math import inf

import pytest

import andon
from harness import FLOATS, Args, Lib, Op, Raises, T, Values

SAMPLES = [
    Args(T(3, 10), 1),
    Args(T(2, 131), -1),
    Args(T(70, 3), 0),
    Args(T(2, 5, 19), 1),
    Args(T(), 0),
    Args(T(3, 0), 1).only(FLOATS),
    Args(T(2, 5, domain=(-900, 900)), 1).only(["float64"]),
    Args(Values([[-inf, 0, 1], [-inf, -inf, -inf]], grad=False), 1).only(FLOATS),
    Args(T(2, 5, dtype="int32"), 1, dtype=Lib("float64")),
    Args(T(2, 5), 1, dtype=Lib("float64")).only(FLOATS),
]
LARGE = [Args(T(131, 257), 1), Args(T(70_001), 0), Args(T(4099, 19), 0)]

OPS = [
    Op(name, dtypes=FLOATS, samples=SAMPLES, errors=[Raises(IndexError, T(2, 3), 2)], large=LARGE)
    for name in ("softmax", "log_softmax")
]


@pytest.mark.parametrize("op", [andon.softmax, andon.log_softmax])
@pytest.mark.parametrize("length", [3, 16, 17, 64, 65, 1000, 9001])
def test_a_sample_gets_the_same_bits_in_any_batch_and_along_any_dim(op, length):
    batch = andon.randn(19, length, generator=andon.Generator().manual_seed(0))
    rows = op(batch, 1)
    assert andon.equal(op(batch.t().contiguous(), 0).t(), rows)
    assert andon.equal(op(batch[5], 0), rows[5])
