"""Layers that learn their input size from their first call."""

import copy
import pickle

import pytest

import andon

# The ordinary layer, the size that the lazy one finds, the other arguments, and an input's shape.
LAYERS = [
    ("Linear", 5, (3,), (2, 5)),
    ("Linear", 5, (3, False), (5,)),
    *((f"Conv{d}d", 4, (6, 2, 1, 1, 1, 2), (2, 4, *[3] * d)) for d in (1, 2, 3)),
    *((f"ConvTranspose{d}d", 4, (6, 2, 2, 1, 1, 2), (4, *[3] * d)) for d in (1, 2, 3)),
    *(
        (f"{kind}Norm{d}d", 4, (0.1, 0.2, True, True), (2, 4, *[3] * d))
        for kind in ("Batch", "Instance")
        for d in (1, 2, 3)
    ),
]


@pytest.mark.parametrize(("name", "size", "args", "shape"), LAYERS)
def test_the_first_call_makes_the_ordinary_layer(lib, name, size, args, shape):
    lib.manual_seed(0)
    x = lib.randn(shape)
    lib.manual_seed(1)
    lazy = getattr(lib.nn, f"Lazy{name}")(*args)
    actual = lazy(x)
    lib.manual_seed(1)
    ordinary = getattr(lib.nn, name)(size, *args)
    assert lib.equal(actual, ordinary(x))
    assert type(lazy) is type(ordinary) and repr(lazy) == repr(ordinary)
    assert vars(lazy).keys() == vars(ordinary).keys() and not lazy._forward_pre_hooks
    lib.testing.assert_close(lazy.state_dict(), ordinary.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("name", "size", "args", "shape"), LAYERS)
def test_before_the_first_call_it_looks_as_in_pytorch(torch, name, size, args, shape):
    actual, expected = (getattr(lib.nn, f"Lazy{name}")(*args) for lib in (andon, torch))
    assert repr(actual) == repr(expected)
    assert repr(actual.state_dict()) == repr(expected.state_dict())


def test_an_optimizer_may_hold_the_parameters_and_a_cast_keeps_them_lazy(lib):
    net = lib.nn.Sequential(lib.nn.LazyBatchNorm1d(), lib.nn.LazyLinear(2)).double()
    optimizer = lib.optim.SGD(net.parameters(), lr=1.0)
    net(lib.eye(3, dtype=lib.float64)).sum().backward()
    before = net[1].bias.detach().clone()
    optimizer.step()
    assert lib.allclose(net[1].bias, before - 3) and type(net[1].bias) is lib.nn.Parameter
    assert net[0].running_var.dtype == lib.float64 and type(net[0].running_var) is lib.Tensor


def test_loaded_values_survive_the_first_call(lib):
    source, lazy = lib.nn.Linear(3, 2), lib.nn.LazyLinear(2)
    lazy.load_state_dict(lib.nn.LazyLinear(2).state_dict())
    assert lazy.has_uninitialized_params()
    lazy.load_state_dict(source.state_dict())
    assert lib.equal(lazy(lib.ones(3)), source(lib.ones(3))) and lazy.in_features == 3


def test_a_partial_load_keeps_what_it_gave_and_must_fit_the_input():
    lazy = andon.nn.LazyLinear(2)
    keys = lazy.load_state_dict({"weight": andon.ones(2, 3)}, strict=False)
    assert keys.missing_keys == ["bias"]
    with pytest.raises(RuntimeError, match=r"\[2, 4\], but \[2, 3\] was loaded"):
        lazy(andon.ones(4))
    lazy(andon.ones(3))
    assert lazy.weight.eq(1).all() and lazy.bias.abs().max() < 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_finds_its_own_size(lib, duplicate):
    lazy = lib.nn.LazyLinear(2)
    twin = duplicate(lazy)
    for layer, size in (twin, 3), (lazy, 4):
        layer(lib.ones(size))
        assert layer.weight.shape == (2, size) and not layer._forward_pre_hooks


def test_misuse(lib):
    weight = lib.nn.LazyLinear(2).weight
    with pytest.raises(ValueError, match="uninitialized"):
        weight + 1
    with pytest.raises(RuntimeError, match="shape"):
        _ = weight.shape
    with pytest.raises(ValueError, match="groups"):
        lib.nn.LazyConv1d(2, 3, groups=2)(lib.ones(3, 4))
    with pytest.raises(RuntimeError, match="2D"):
        lib.nn.LazyConv1d(2, 3)(lib.ones(3))


def test_a_module_of_ones_own(lib):
    class Scale(lib.nn.modules.lazy.LazyModuleMixin, lib.nn.Module):
        def __init__(self, finishes):
            super().__init__()
            self.finishes = finishes
            self.factor = lib.nn.UninitializedParameter()

        def initialize_parameters(self, x):
            if self.finishes:
                self.factor.materialize(x.shape)
                lib.nn.init.constant_(self.factor, 2)

        def forward(self, x):
            return x * self.factor

    assert Scale(True)(x=lib.ones(2)).tolist() == [2, 2]
    with pytest.raises(RuntimeError):
        Scale(False)(lib.ones(2))
