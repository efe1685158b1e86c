"""Parametrizations, and weight and spectral norm in both of their forms."""

import copy
import io
import pickle
import warnings

import numpy as np
import pytest

import andon


def hook(name):
    def apply(lib, layer, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            return getattr(lib.nn.utils, name)(layer, **options)

    return apply


def parametrization(name):
    return lambda lib, layer, **options: getattr(lib.nn.utils.parametrizations, name)(
        layer, **options
    )


FORMS = {
    "weight hook": (hook("weight_norm"), lambda utils, m: utils.remove_weight_norm(m)),
    "spectral hook": (hook("spectral_norm"), lambda utils, m: utils.remove_spectral_norm(m)),
    "weight": (
        parametrization("weight_norm"),
        lambda utils, m: utils.parametrize.remove_parametrizations(m, "weight"),
    ),
    "spectral": (
        parametrization("spectral_norm"),
        lambda utils, m: utils.parametrize.remove_parametrizations(m, "weight"),
    ),
}
CASES = [
    *((form, kind, {}) for form in FORMS for kind in ("Conv1d", "ConvTranspose1d")),
    *((form, "Conv1d", {"dim": dim}) for form in FORMS for dim in (1, None)),
    *((form, "Conv1d", {"n_power_iterations": 3}) for form in ("spectral hook", "spectral")),
]


def train(lib, form, kind, options):
    """Everything seen in two steps of two calls each, in eval mode, and once the norm is removed."""
    apply, remove = FORMS[form]
    lib.manual_seed(0)
    layer = apply(lib, getattr(lib.nn, kind)(3, 4, 2), **options)
    optimizer = lib.optim.SGD(layer.parameters(), lr=0.1)
    x = lib.randn(2, 3, 5)
    for _ in range(2):
        optimizer.zero_grad()
        (layer(x) * layer(x.flip(0))).mean().backward()
        optimizer.step()
    seen = {key: value.clone() for key, value in layer.state_dict().items()}
    seen["eval"] = layer.eval()(x)
    facts = [repr(layer), dict(layer.state_dict()._metadata)]
    remove(lib.nn.utils, layer)
    seen |= {f"plain {key}": value for key, value in layer.named_parameters()}
    seen["plain"] = layer(x)
    facts += [repr(layer), list(seen)]
    return facts, {key: value.detach().numpy() for key, value in seen.items()}


@pytest.mark.parametrize(("form", "kind", "options"), CASES)
def test_training_matches_pytorch(torch, form, kind, options):
    facts, actual = train(andon, form, kind, options)
    expected_facts, expected = train(torch, form, kind, options)
    assert facts == expected_facts
    for key, value in expected.items():
        np.testing.assert_allclose(actual[key], value, 2e-4, 2e-5, err_msg=key, strict=True)


@pytest.mark.parametrize("form", FORMS)
def test_removing_a_norm_keeps_the_function(form):
    _, seen = train(andon, form, "Conv1d", {})
    assert seen["plain"].tobytes() == seen["eval"].tobytes()


@pytest.mark.parametrize("form", ["spectral hook", "spectral"])
def test_the_largest_singular_value_goes_to_one(form):
    andon.manual_seed(0)
    layer = FORMS[form][0](andon, andon.nn.Linear(6, 4), n_power_iterations=200)
    layer(andon.ones(6))
    assert np.linalg.norm(layer.weight.detach().numpy(), 2) == pytest.approx(1, abs=1e-4)


def test_a_checkpoint_of_the_hook_loads_into_the_parametrization(lib):
    def network(form):
        return lib.nn.Sequential(FORMS[form][0](lib, lib.nn.Linear(3, 2)))

    old, new = network("weight hook"), network("weight")
    old[0].weight_g.data.mul_(3)
    file = io.BytesIO()
    lib.save(old.state_dict(), file)
    file.seek(0)
    new.load_state_dict(lib.load(file))
    assert lib.equal(new(lib.ones(3)), old(lib.ones(3)))


@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_a_hook_is_refused_twice_and_removed_once(lib, name):
    layer = hook(name)(lib, lib.nn.Linear(3, 2))
    with pytest.raises(RuntimeError):
        hook(name)(lib, layer)
    remove = getattr(lib.nn.utils, f"remove_{name}")
    remove(layer)
    with pytest.raises(ValueError, match="not found"):
        remove(layer)


def test_a_bad_dim_leaves_the_module_alone():
    for apply, _ in FORMS.values():
        layer = andon.nn.Linear(3, 2)
        with pytest.raises(IndexError):
            apply(andon, layer, dim=2)
        assert list(layer.state_dict()) == ["weight", "bias"] and type(layer) is andon.nn.Linear


@pytest.fixture
def P(lib):
    return lib.nn.utils.parametrize


@pytest.fixture
def step(lib):
    """Makes a parametrization from functions. It counts its calls."""

    def make(function, inverse=None):
        class Step(lib.nn.Module):
            calls = 0

            def forward(self, *tensors):
                self.calls += 1
                return function(*tensors)

        if inverse:
            Step.right_inverse = staticmethod(inverse)
        return Step()

    return make


def test_steps_chain_and_the_parameter_keeps_its_identity(lib, P, step):
    layer = lib.nn.Linear(2, 2)
    bias, start = layer.bias, layer.bias.detach().clone()
    P.register_parametrization(layer, "bias", step(lambda x: x * 2, lambda x: x / 2))
    assert layer.parametrizations.bias.original is bias and lib.equal(layer.bias, start)
    P.register_parametrization(layer, "bias", step(lambda x: x + 1, lambda x: x - 1))
    layer.bias = lib.tensor([5.0, 9.0])
    assert bias.tolist() == [2, 4] and layer.bias.tolist() == [5, 9]
    assert P.is_parametrized(layer, "bias") and not P.is_parametrized(layer, "weight")
    assert (
        isinstance(layer, lib.nn.Linear) and P.type_before_parametrizations(layer) is lib.nn.Linear
    )
    P.remove_parametrizations(layer, "bias", leave_parametrized=False)
    assert layer.bias is bias and bias.tolist() == [2, 4]
    assert type(layer) is lib.nn.Linear and not list(layer.children())


def test_a_buffer_stays_a_buffer(lib, P, step):
    layer = lib.nn.BatchNorm1d(2)
    P.register_parametrization(layer, "running_var", step(lambda x: x * 3))
    assert "parametrizations.running_var.original" in dict(layer.named_buffers())
    P.remove_parametrizations(layer, "running_var")
    assert dict(layer.named_buffers())["running_var"].tolist() == [3, 3]


def test_cached_computes_once_in_its_outermost_scope(lib, P, step):
    doubled = step(lambda x: x * 2)
    layer = P.register_parametrization(lib.nn.Linear(2, 2), "weight", doubled, unsafe=True)
    with P.cached():
        with P.cached():
            first = layer.weight
        assert layer.weight is first
    assert layer.weight is not first and doubled.calls == 2


def test_a_copy_is_independent_and_pickling_is_refused(lib, P, step):
    layer = lib.nn.utils.parametrizations.weight_norm(lib.nn.Linear(3, 2))
    twin = copy.deepcopy(layer)
    assert lib.equal(twin.weight, layer.weight)
    twin.weight = lib.ones(2, 3)
    assert not lib.equal(twin.weight, layer.weight)
    with pytest.raises(RuntimeError, match="state_dict"):
        pickle.dumps(layer)


def test_removing_from_a_copy_leaves_the_original_parametrized():
    layer = andon.nn.utils.parametrizations.weight_norm(andon.nn.Linear(3, 2))
    twin = andon.nn.utils.parametrize.remove_parametrizations(copy.deepcopy(layer), "weight")
    assert andon.equal(twin.weight, layer.weight)


def test_transfer_shares_the_stored_tensors(lib, P):
    source = lib.nn.utils.parametrizations.weight_norm(lib.nn.Linear(3, 2))
    target = P.transfer_parametrizations_and_params(source, lib.nn.Linear(3, 2))
    assert target.parametrizations.weight.original1 is source.parametrizations.weight.original1
    assert lib.equal(target.weight, source.weight)


def test_misuse(lib, P, step):
    layer = lib.nn.Linear(3, 2)
    for name, bad in [
        ("missing", step(lambda x: x)),
        ("weight", step(lambda x: x.t())),
        ("weight", step(lambda x: x.double())),
        ("weight", step(lambda x: 1)),
        ("weight", step(lambda x: x, lambda x: 1)),
        ("weight", step(lambda x: x, lambda x: x.double())),
    ]:
        with pytest.raises(ValueError):
            P.register_parametrization(layer, name, bad)
    with pytest.raises(ValueError):
        P.remove_parametrizations(layer, "weight")
    P.register_parametrization(layer, "weight", step(lambda x: x.t()), unsafe=True)
    assert layer.weight.shape == (3, 2)
    with pytest.raises(RuntimeError, match="right_inverse"):
        layer.weight = lib.ones(3, 2)
    P.register_parametrization(layer, "bias", step(lambda a, b: a + b, lambda x: (x * 1, x * 0)))
    with pytest.raises(ValueError, match="leave_parametrized"):
        P.remove_parametrizations(layer, "bias", leave_parametrized=False)
