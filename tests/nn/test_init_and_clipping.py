"""Initialisers, gradient clipping and flat parameter vectors."""

import math

import numpy as np
import pytest

import andon

INITS = [
    ("uniform_", (5, 7), {"a": -2, "b": 3}),
    ("normal_", (5, 7), {"mean": 1, "std": 0.1}),
    ("trunc_normal_", (20, 7), {"a": -1, "b": 1}),
    ("trunc_normal_", (20, 7), {"std": 0.5, "a": 0.5, "b": 1.5}),
    ("xavier_uniform_", (6, 4, 3), {"gain": 2}),
    ("xavier_normal_", (6, 4), {}),
    ("kaiming_uniform_", (6, 4, 3, 2), {"a": 0.2}),
    ("kaiming_normal_", (6, 4, 3), {"mode": "fan_out", "nonlinearity": "relu"}),
    ("orthogonal_", (4, 3, 3), {"gain": 2}),
    ("orthogonal_", (9, 4), {}),
    ("orthogonal_", (6, 6), {}),
    ("sparse_", (10, 4), {"sparsity": 0.35}),
    ("eye_", (3, 5), {}),
    ("dirac_", (6, 2, 3, 4), {"groups": 2}),
    ("constant_", (2,), {"val": 0.5}),
    ("ones_", (2,), {}),
    ("zeros_", (2,), {}),
]


@pytest.mark.parametrize(("name", "shape", "kwargs"), INITS)
def test_initialiser_follows_pytorchs_stream(torch, name, shape, kwargs):
    def draw(lib):
        lib.manual_seed(5)
        parameter = lib.nn.Parameter(lib.full(shape, math.nan))
        assert getattr(lib.nn.init, name)(parameter, **kwargs) is parameter
        return parameter.detach().numpy(), lib.rand(1).item()

    (actual, actual_next), (expected, expected_next) = draw(andon), draw(torch)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=5e-6)
    assert actual_next == expected_next


def test_linear_starts_with_pytorchs_bits(torch):
    def start(lib):
        lib.manual_seed(1)
        return [parameter.tolist() for parameter in lib.nn.Linear(37, 11).parameters()]

    assert start(andon) == start(torch)


def test_initialisers_have_their_properties(lib):
    lib.manual_seed(0)
    init = lib.nn.init
    assert init.kaiming_normal_(lib.empty(200, 50)).std().item() == pytest.approx(0.2, rel=0.03)
    bound = init.xavier_uniform_(lib.empty(100, 50)).abs().max().item()
    assert bound == pytest.approx(0.2, rel=0.01)
    assert init.trunc_normal_(lib.empty(1000), a=-0.5, b=1).min() >= -0.5
    rows = init.orthogonal_(lib.empty(5, 9))
    assert lib.allclose(rows @ rows.T, lib.eye(5), atol=1e-6)
    assert init.calculate_gain("leaky_relu", 1) == 1


def test_a_generator_leaves_the_default_stream_alone(lib):
    lib.manual_seed(0)
    before = lib.get_rng_state()
    lib.nn.init.xavier_normal_(lib.empty(3, 3), generator=lib.Generator())
    assert lib.equal(before, lib.get_rng_state())


@pytest.mark.parametrize(
    "misuse",
    [
        lambda init, x: init.xavier_uniform_(x[0]),
        lambda init, x: init.kaiming_normal_(x, mode="fan"),
        lambda init, x: init.calculate_gain("gelu"),
        lambda init, x: init.calculate_gain("leaky_relu", True),
        lambda init, x: init.eye_(x[0]),
        lambda init, x: init.dirac_(x),
        lambda init, x: init.orthogonal_(x[0]),
    ],
)
def test_bad_arguments(lib, misuse):
    with pytest.raises(ValueError):
        misuse(lib.nn.init, lib.empty(2, 2))


def test_trunc_normal_gives_up_instead_of_hanging():
    with pytest.raises(RuntimeError, match="too few draws"):
        andon.nn.init.trunc_normal_(andon.empty(4), a=1.5, b=1e30)


@pytest.fixture
def params(lib):
    params = [lib.nn.Parameter(lib.zeros(size)) for size in (2, 1, 1)]
    params[0].grad, params[1].grad = lib.tensor([3.0, -4.0]), lib.tensor([12.0])
    return params


@pytest.mark.parametrize(("order", "norm"), [(2, 13), (1, 19), (math.inf, 12), ("inf", 12)])
def test_clip_grad_norm(lib, params, order, norm):
    clip = lib.nn.utils.clip_grad_norm_
    assert clip(iter(params), 100, order).item() == norm
    assert params[1].grad.item() == 12
    assert clip(params, norm / 4, order).item() == norm
    assert params[0].grad.tolist() == pytest.approx([0.75, -1])


def test_clip_grad_norm_with_no_or_bad_gradients(lib, params):
    clip = lib.nn.utils.clip_grad_norm_
    assert clip(params[2], 1).item() == 0
    params[1].grad.fill_(math.nan)
    with pytest.raises(RuntimeError, match="non-finite"):
        clip(params, 1, error_if_nonfinite=True)
    assert params[0].grad.tolist() == [3, -4]
    assert clip(params, 1).isnan() and params[0].grad.isnan().all()


def test_clip_grad_value(lib, params):
    lib.nn.utils.clip_grad_value_(params, 3.5)
    assert [param.grad.tolist() for param in params[:2]] == [[3, -3.5], [3.5]]


def test_parameters_round_trip_through_a_vector(lib):
    layer = lib.nn.Linear(2, 2)
    lib.nn.utils.vector_to_parameters(lib.arange(6.0), layer.parameters())
    assert layer.weight.tolist() == [[0, 1], [2, 3]]
    assert lib.nn.utils.parameters_to_vector(layer.parameters()).tolist() == list(range(6))
