"""What all elementwise ops share: layouts, overlap, `out=` and integer edge cases."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import andon

INT64_MIN = -(2**63)


@st.composite
def operand(draw, shape):
    """An array that broadcasts to `shape`, with its dims in any order in memory, and with gaps."""
    sizes = [draw(st.sampled_from([n, n, 1])) for n in shape[draw(st.integers(0, len(shape))) :]]
    order = draw(st.permutations(range(len(sizes))))
    steps = [draw(st.sampled_from([1, 1, 1, 2])) for _ in sizes]
    stored = [sizes[d] * steps[d] for d in order]
    dtype = draw(st.sampled_from([np.float32, np.float32, np.float64, np.int16]))
    values = np.random.default_rng(draw(st.integers(0, 9))).integers(-99, 99, stored).astype(dtype)
    return values.transpose(np.argsort(order))[(..., *(slice(None, None, s) for s in steps))]


@st.composite
def operand_pairs(draw):
    # Rows shorter and longer than the kernel's buffers.
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 9]), max_size=3))
    shape.insert(draw(st.integers(0, len(shape))), draw(st.sampled_from([4, 37, 600, 1100])))
    return draw(operand(shape)), draw(operand(shape))


EXAMPLES = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@EXAMPLES
@given(operand_pairs())
def test_any_layout_gives_numpys_values(pair):
    a, b = map(andon.from_numpy, pair)
    expected = pair[0] - pair[1]
    np.testing.assert_array_equal((a - b).numpy(), expected)
    np.testing.assert_array_equal((a < b).numpy(), expected < 0)
    padded = andon.zeros(*expected.shape, 2, dtype=(a - b).dtype)
    andon.sub(a, b, out=padded[..., 0])
    np.testing.assert_array_equal(padded.numpy(), np.stack([expected, 0 * expected], -1))


@pytest.mark.parity
@EXAMPLES
@given(operand_pairs())
def test_results_have_pytorchs_strides(torch, pair):
    def layout(lib):
        result = lib.from_numpy(pair[0]) * lib.from_numpy(pair[1])
        return [step for size, step in zip(result.shape, result.stride(), strict=True) if size > 1]

    assert layout(andon) == layout(torch)


def test_partial_overlap_is_refused_before_writing():
    x = andon.arange(9.0)
    for write in (
        lambda: x[1:].add_(x[:-1]),
        lambda: x.view(3, 3).add_(x.view(3, 3).t()),
        lambda: x.sub_(x[0]),
        lambda: andon.neg(x[:4], out=x[2:6]),
    ):
        with pytest.raises(RuntimeError, match="overlap"):
            write()
    with pytest.raises(RuntimeError, match="share memory"):
        x.expand(2, 9).mul_(2)
    assert x.tolist() == list(range(9))


def test_an_allowed_overlap_reads_the_old_values():
    x = andon.arange(5000.0)
    x[2::2].add_(x[:-2:2])
    assert x[2::2].tolist() == [2 * i - 2 for i in range(2, 5000, 2)]


def test_a_tensor_may_be_both_input_and_output():
    x = andon.arange(40.0)
    andon.mul(x, x, out=x)
    assert x.tolist() == [i * i for i in range(40)]
    with pytest.raises(RuntimeError, match="also an input"):
        andon.add(x, andon.ones(2, 40), out=x)


def test_in_place_keeps_shape_and_category():
    with pytest.raises(RuntimeError, match="shape"):
        andon.ones(3).add_(andon.ones(2, 3))
    with pytest.raises(RuntimeError, match="dtype"):
        andon.ones(3, dtype=andon.int64).mul_(0.5)


def test_a_wider_out_gets_the_narrow_result():
    x = andon.tensor([200], dtype=andon.uint8)
    assert andon.add(x, x, out=andon.empty(1, dtype=andon.int64)).tolist() == [144]


def test_integer_overflow_wraps_and_never_traps():
    lowest = andon.tensor([INT64_MIN] * 20)
    for result in (lowest // -1, lowest.div(-1, rounding_mode="trunc"), -lowest, lowest.abs()):
        assert result.tolist() == [INT64_MIN] * 20
    for result in (lowest % -1, lowest.fmod(-1), lowest * 2, lowest << 64, lowest << -1):
        assert result.tolist() == [0] * 20
    assert (lowest >> 200).tolist() == [-1] * 20


def test_int64_keeps_every_bit():
    x = andon.tensor([2**62 + 1])
    assert x.add(1, alpha=2**60 + 1).item() == 2**62 + 2**60 + 2
    assert x.clamp(max=2**62).item() == 2**62
    assert x.masked_fill(x > 2**62, 2**61 + 1).item() == 2**61 + 1


def test_any_nonzero_byte_is_true():
    odd = andon.tensor([2, 0, 128], dtype=andon.uint8).view(andon.bool)
    assert (odd & andon.tensor([True] * 3)).tolist() == [True, False, True]
    assert (~odd).tolist() == [False, True, False]
