import pytest
from checkpoint_samples import FIXTURES, sample

import andon
from andon import fingerprint


def test_value_is_pinned_and_the_same_as_in_cpp():
    assert fingerprint(sample(andon)) == "1fc44aa840cebaf1"
    assert fingerprint(andon.load(FIXTURES / "pytorch_zip.pt")) == "1fc44aa840cebaf1"


def test_layout_order_and_requires_grad_do_not_count():
    x = andon.arange(2000.0).reshape(40, 50)
    assert fingerprint(x.t()) == fingerprint(x.t().contiguous()) != fingerprint(x)
    assert fingerprint(x[1, ::2]) == fingerprint(x[1, ::2].clone().requires_grad_())
    assert fingerprint({"a": x, "b": (1,)}) == fingerprint({"b": [1], "a": x})


@pytest.mark.parametrize(
    ("dtype", "bits"),
    [("float16", "int16"), ("bfloat16", "int16"), ("float32", "int32"), ("float64", "int64")],
)
def test_nan_payloads_do_not_count(dtype, bits):
    dtype = getattr(andon, dtype)
    other_nan = andon.tensor([-2], dtype=getattr(andon, bits)).view(dtype)
    assert fingerprint(other_nan) == fingerprint(andon.tensor([float("nan")], dtype=dtype))
    assert fingerprint(other_nan) != fingerprint(andon.tensor([float("inf")], dtype=dtype))


def test_everything_else_counts():
    zeros = andon.zeros(1030)
    last_bit = zeros.clone()
    last_bit.view(andon.int32)[-1] = 1
    values = [zeros, -zeros, last_bit, zeros.int(), zeros[None], zeros[1:], [zeros], {"a": zeros}]
    values += [{"b": zeros}, {"a": 1, "b": 2}, {"a": 2, "b": 1}, [[], [1]], [[1], []], 2**64, 2**65]
    values += [None, False, 0, 0.0, "", "\0", b"", [], {}, andon.int8, andon.device("cpu")]
    assert len({fingerprint(value) for value in values}) == len(values)


def test_module_stands_for_its_state_dict():
    norm = andon.nn.BatchNorm1d(2)
    before = fingerprint(norm)
    assert before == fingerprint(norm.state_dict())
    norm.running_mean += 1
    assert fingerprint(norm) != before


def test_bad_input():
    with pytest.raises(TypeError, match="got set"):
        fingerprint({"a": {1}})
    cycle = []
    cycle.append(cycle)
    with pytest.raises(ValueError, match="contain themselves"):
        fingerprint(cycle)
