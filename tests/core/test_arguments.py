"""How a Python call finds its overload."""

import numpy as np
import pytest

import andon


def test_sizes_may_be_spread_or_listed(lib):
    x = lib.zeros(6)
    for sizes in [(2, 3), ((2, 3),), ([2, 3],), (np.int64(2), lib.tensor(3)), (lib.Size([2, 3]),)]:
        assert x.view(*sizes).shape == lib.ones(*sizes).shape == (2, 3)
    assert lib.zeros(size=(2,)).shape == (2,)
    assert lib.zeros(()).shape == ()


def test_numpy_spellings_and_python_types(lib):
    x = lib.ones(2, 3)
    assert lib.sum(input=x, axis=1, keepdims=True).shape == (2, 1)
    assert lib.zeros(1, dtype=float).dtype == lib.float64
    assert x.sum(dim=None, dtype=None).item() == 6


def test_a_tensor_may_stand_for_a_number_and_the_reverse(lib):
    assert lib.arange(lib.tensor(3)).tolist() == [0, 1, 2]
    assert lib.ones(2, 3).sum(lib.tensor(1)).tolist() == [3, 3]
    assert lib.sub(1, lib.ones(1)).tolist() == [0]


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_old_programs_may_put_the_factor_first(lib):
    x = lib.tensor([1.0, 2.0])
    assert lib.add(x, 2, x).tolist() == [3, 6]
    assert x.clone().sub_(0.5, x).tolist() == [0.5, 1]
    assert x.addcmul(2, x, x).tolist() == [3, 10]


def test_split_has_other_argument_names_as_a_function(lib):
    assert len(lib.split(tensor=lib.ones(3), split_size_or_sections=2)) == 2


def test_out_is_filled_and_returned(lib):
    out = lib.empty(0)
    assert lib.add(lib.ones(2), 1, out=out) is out
    assert out.tolist() == [2, 2]
    pair = (lib.empty(0), lib.empty(0, dtype=lib.int64))
    assert lib.max(lib.tensor([[1.0, 3.0]]), 1, out=pair).indices is pair[1]
    assert pair[0].tolist() == [3]
    with pytest.warns(UserWarning, match="resized"):
        lib.neg(lib.ones(3), out=out)
    with pytest.raises(RuntimeError):
        lib.neg(lib.ones(3, requires_grad=True), out=out)


@pytest.mark.parametrize(
    "call",
    [
        lambda lib, x: x.view(),
        lambda lib, x: x.view(1.0),
        lambda lib, x: x.sum(0, dim=0),
        lambda lib, x: x.sum(dimension=0),
        lambda lib, x: x.sum(0, 1),
        lambda lib, x: x.unsqueeze(0, 1),
        lambda lib, x: x.unsqueeze(True),
        lambda lib, x: x.add(x, out=x),
        lambda lib, x: lib.exp(1.0),
        lambda lib, x: lib.exp(None),
        lambda lib, x: lib.exp(x, out=[x]),
        lambda lib, x: lib.cat([x, 1]),
        lambda lib, x: lib.cat(x),
        lambda lib, x: lib.zeros(1, dtype="float32"),
        lambda lib, x: lib.zeros(1, lib.float32),
        lambda lib, x: lib.rand(1, generator=0),
    ],
)
def test_a_call_that_fits_no_signature_is_a_type_error(lib, call):
    with pytest.raises(TypeError):
        call(lib, lib.ones(1))


def test_the_error_names_the_argument():
    with pytest.raises(TypeError, match=r"unsqueeze\(\): argument 'dim' must be an int, got str"):
        andon.ones(1).unsqueeze("0")
    with pytest.raises(TypeError, match=r"no overload(.|\n)*there is no argument 'axes'"):
        andon.ones(1).sum(axes=0)


def test_a_list_that_changes_while_it_is_read_does_no_harm():
    class Shrinks:
        def __index__(self):
            sizes.clear()
            return 2

    sizes = [Shrinks(), 3, 4]
    assert andon.zeros(sizes).shape == (2, 3, 4)


@pytest.mark.parametrize("sizes", [(2**62, 4), (2**40, 2**40), (-1,), (2**55,)])
def test_impossible_sizes_raise(lib, sizes):
    with pytest.raises(RuntimeError):
        lib.empty(sizes)
