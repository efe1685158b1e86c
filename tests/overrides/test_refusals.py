"""Tensors that andon cannot serve are refused, instead of being computed wrongly or for ever."""

import pytest

import andon
from andon import Tensor


class Dispatching(Tensor):
    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise AssertionError


class Heir(Dispatching):
    pass


@pytest.mark.parametrize("cls", [Dispatching, Heir])
@pytest.mark.parametrize(
    "make",
    [
        lambda cls: cls([1.0]),
        lambda cls: andon.ones(1).as_subclass(cls),
        lambda cls: Tensor._make_subclass(cls, andon.ones(1)),
        lambda cls: andon._C.TensorBase.__new__(cls),
    ],
)
def test_a_tensor_with_torch_dispatch_cannot_be_made(cls, make):
    with pytest.raises(NotImplementedError, match=f"{cls.__name__}: .*__torch_dispatch__"):
        make(cls)


def test_wrapper_subclasses_are_named_as_missing():
    with pytest.raises(AttributeError, match=r"does not provide torch\.Tensor\._make_wrapper"):
        Tensor._make_wrapper_subclass(Dispatching, (1,))


@pytest.mark.parametrize(
    "mix",
    [
        lambda ours, theirs: ours.relu(theirs.ones(2)),
        lambda ours, theirs: ours.nn.functional.softmax(theirs.ones(2), 0),
        lambda ours, theirs: ours.ones(2) + theirs.ones(2),
        lambda ours, theirs: ours.ones(2).mul_(theirs.nn.Parameter(theirs.ones(2))),
        lambda ours, theirs: ours.cat([ours.ones(2), theirs.ones(2)]),
        lambda ours, theirs: ours.nn.Linear(2, 2)(theirs.ones(2)),
    ],
)
def test_tensors_of_both_libraries_cannot_be_mixed(torch, mix):
    for ours, theirs in ((andon, torch), (torch, andon)):
        with pytest.raises(TypeError, match="of andon and of PyTorch cannot be mixed"):
            mix(ours, theirs)
