"""Distributions: PyTorch's samples, values and gradients, and facts that need no reference."""

import copy
import itertools
import math
import pickle

import numpy as np
import pytest

import andon


def squashed(d, a, b):
    parts = [d.TanhTransform(cache_size=1), d.AffineTransform(b[0], -b[1], event_dim=1)]
    return d.TransformedDistribution(d.Normal(a[0] / 2, 0.5), parts)


#: Each takes the module, a tensor of any sign and a positive one, both of shape (2, 3).
CASES = {
    "Normal": lambda d, a, b: d.Normal(a, b[0]),
    "Normal-numbers": lambda d, a, b: d.Normal(1, 2),
    "Uniform": lambda d, a, b: d.Uniform(a, a + b),
    "Uniform-wide": lambda d, a, b: d.Uniform(-b[0] - 0.5, 2.5),
    "Bernoulli": lambda d, a, b: d.Bernoulli(b / 2),
    "Bernoulli-logits": lambda d, a, b: d.Bernoulli(logits=a),
    "Categorical": lambda d, a, b: d.Categorical(b),
    "Categorical-logits": lambda d, a, b: d.Categorical(logits=a[0]),
    "OneHotCategorical": lambda d, a, b: d.OneHotCategorical(b),
    "OneHotCategoricalStraightThrough": lambda d, a, b: d.OneHotCategoricalStraightThrough(
        logits=a
    ),
    "Exponential": lambda d, a, b: d.Exponential(b),
    "Laplace": lambda d, a, b: d.Laplace(a, b),
    "LogNormal": lambda d, a, b: d.LogNormal(a, b),
    "Gumbel": lambda d, a, b: d.Gumbel(a, b),
    "Independent": lambda d, a, b: d.Independent(d.Normal(a, b), 1),
    "Independent-discrete": lambda d, a, b: d.Independent(d.Bernoulli(logits=a), 2),
    "TransformedDistribution": squashed,
    "TransformedDistribution-falling": lambda d, a, b: d.TransformedDistribution(
        d.Laplace(a[0], 1), [d.SigmoidTransform(), d.PowerTransform(-b), d.SoftplusTransform().inv]
    ),
    "TransformedDistribution-events": lambda d, a, b: d.TransformedDistribution(
        d.Normal(a, b),
        d.IndependentTransform(
            d.ComposeTransform([d.AffineTransform(1, 0.5), d.ExpTransform()]), 2
        ),
    ),
}
every_case = pytest.mark.parametrize("make", CASES.values(), ids=CASES)


def leaves(lib, seed=0, dtype="float64"):
    random = np.random.default_rng(seed)
    values = random.uniform(-1, 1, (2, 3)), random.uniform(0.3, 1.5, (2, 3))
    return [lib.tensor(x, dtype=getattr(lib, dtype), requires_grad=True) for x in values]


def outcome(lib, compute, inputs):
    """A result's dtype, values and gradients; or that it is not implemented."""
    lib.manual_seed(1)
    try:
        result = compute()
    except NotImplementedError:
        return ["not implemented"]
    values = [str(result.dtype).partition(".")[2], np.array(result.tolist()).reshape(result.shape)]
    if result.isfinite().all():
        grads = [None] * len(inputs)
        if result.requires_grad:
            grads = lib.autograd.grad(
                result.square().sum(), inputs, allow_unused=True, retain_graph=True
            )
        values += [np.zeros((2, 3)) if grad is None else grad.numpy() for grad in grads]
    return values


def assert_same(ours, theirs, label, tolerance):
    assert ours[0] == theirs[0], label
    for actual, expected in zip(ours[1:], theirs[1:], strict=True):
        assert actual.shape == expected.shape, label
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=label)


QUESTIONS = {
    "sample": lambda p: p.sample(),
    "samples": lambda p: p.sample((5, 4)),
    "rsample": lambda p: p.rsample((7,)),
    "log_prob": lambda p: p.log_prob(p.sample((4,))),
    "log_prob of rsample": lambda p: p.log_prob(p.rsample((4,))),
    "cdf": lambda p: p.cdf(p.sample((4,))),
    "icdf": lambda p: p.icdf(p.cdf(p.sample((4,))).detach()),
    "entropy": lambda p: p.entropy(),
    "perplexity": lambda p: p.perplexity(),
    "support": lambda p: p.support.check(p.sample((2,))),
    "enumerate_support": lambda p: p.log_prob(p.enumerate_support()),
    "narrow support": lambda p: p.enumerate_support(False),
    "expanded": lambda p: p.expand((4, *p.batch_shape)).log_prob(
        p.expand((4, *p.batch_shape)).sample()
    ),
    **{
        name: lambda p, name=name: getattr(p, name)
        for name in ("mean", "mode", "variance", "stddev")
    },
}


def test_every_distribution_has_a_case():
    d = andon.distributions
    classes = [x for x in vars(d).values() if isinstance(x, type) and issubclass(x, d.Distribution)]
    expected = {x.__name__ for x in classes} - {"Distribution", "ExponentialFamily"}
    assert {name.partition("-")[0] for name in CASES} == expected


@every_case
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 2e-6)])
def test_samples_values_and_gradients_match_pytorch(torch, make, dtype, tolerance):
    def answer(lib, question):
        inputs = leaves(lib, dtype=dtype)
        return outcome(lib, lambda: question(make(lib.distributions, *inputs)), inputs)

    for label, question in QUESTIONS.items():
        assert_same(answer(andon, question), answer(torch, question), label, tolerance)
    ours, theirs = (make(lib.distributions, *leaves(lib)) for lib in (andon, torch))
    for name in "batch_shape", "event_shape", "has_rsample", "has_enumerate_support", "support":
        assert (
            str(getattr(ours, name)).partition("(")[0].replace("andon", "torch")
            == str(getattr(theirs, name)).partition("(")[0]
        )
    assert (*ours.batch_shape, None, *ours.event_shape) == (
        *theirs.batch_shape,
        None,
        *theirs.event_shape,
    )


def test_every_divergence_matches_pytorch(torch):
    def answer(lib, first, second):
        a, b, c, e = inputs = leaves(lib, 0) + leaves(lib, 1)
        d = lib.distributions
        return outcome(
            lib, lambda: d.kl_divergence(CASES[first](d, a, b), CASES[second](d, c, e)), inputs
        )

    # PyTorch's masks need parameters of one shape.
    names = [name for name in CASES if name not in ("Normal-numbers", "Uniform-wide")]
    for pair in [*itertools.product(names, names), ("Uniform", "Uniform-wide")]:
        assert_same(answer(andon, *pair), answer(torch, *pair), str(pair), 1e-9)


@pytest.mark.parametrize(
    "name",
    ["Normal", "Uniform", "Bernoulli", "Exponential", "Laplace", "Gumbel", "OneHotCategorical"],
)
def test_samples_have_the_stated_moments_and_entropy(name):
    andon.manual_seed(0)
    p = CASES[name](andon.distributions, *leaves(andon))
    x = p.sample((20_000,))
    assert andon.allclose(x.mean(0), p.mean, 0.03, 0.05)
    assert andon.allclose(x.std(0), p.stddev, 0.05)
    assert andon.allclose(-p.log_prob(x).mean(0), p.entropy(), 0, 0.04)


@every_case
def test_a_copy_draws_the_same_samples(make):
    p = make(andon.distributions, *(x.detach() for x in leaves(andon)))
    samples = []
    for twin in copy.deepcopy(p), pickle.loads(pickle.dumps(p)), p:
        andon.manual_seed(0)
        samples.append(twin.sample((3,)).tolist())
    assert samples[0] == samples[1] == samples[2]


def test_impossible_classes(lib):
    d = lib.distributions
    masked = d.Categorical(logits=lib.tensor([0, -math.inf, 0]))
    even = d.Categorical(lib.ones(3))
    assert masked.entropy().item() == pytest.approx(math.log(2))
    assert 1 not in masked.sample((200,)).tolist()
    assert d.kl_divergence(masked, even).item() == pytest.approx(math.log(1.5))
    assert d.kl_divergence(even, masked) == math.inf
    assert d.kl_divergence(
        d.Bernoulli(lib.tensor([0.0, 0.5])), d.Bernoulli(lib.zeros(2))
    ).tolist() == [0, math.inf]


def test_a_masked_class_leaves_the_divergence_a_gradient():
    logits = andon.tensor([0.5, -math.inf, 0], requires_grad=True)
    d = andon.distributions
    d.kl_divergence(d.Categorical(logits=logits), d.Categorical(andon.ones(3))).backward()
    assert logits.grad.isfinite().all() and logits.grad[0] > 0


@pytest.mark.parametrize(
    "misuse",
    [
        lambda d, t: d.Normal(0, -1),
        lambda d, t: d.Normal(t([math.nan]), 1),
        lambda d, t: d.Normal([0], 1),
        lambda d, t: d.Normal(0, 1).log_prob(0.5),
        lambda d, t: d.Normal(t([0.0, 1]), 1).log_prob(t([0.0, 1, 2])),
        lambda d, t: d.Uniform(1, 1),
        lambda d, t: d.Uniform(0, 1).log_prob(t(2.0)),
        lambda d, t: d.Bernoulli(),
        lambda d, t: d.Bernoulli(0.5, 0.0),
        lambda d, t: d.Bernoulli(1.5),
        lambda d, t: d.Bernoulli(0.5).log_prob(t(0.5)),
        lambda d, t: d.Categorical(t(1.0)),
        lambda d, t: d.Categorical(t([2.0, -1])),
        lambda d, t: d.Categorical(t([1.0, 1])).log_prob(t(2)),
        lambda d, t: d.OneHotCategorical(t([1.0, 1])).log_prob(t([1.0, 1])),
        lambda d, t: d.OneHotCategorical(t([1.0, 1])).log_prob(t([1.0])),
        lambda d, t: d.Independent(d.Normal(0, 1), 1),
        lambda d, t: d.TransformedDistribution(d.Normal(0, 1), [abs]),
        lambda d, t: d.TransformedDistribution(
            d.Normal(0, 1), d.AffineTransform(0, 1, event_dim=1)
        ),
        lambda d, t: d.ExpTransform(cache_size=2),
    ],
)
def test_misuse_is_a_value_error(lib, misuse):
    with pytest.raises(ValueError):
        misuse(lib.distributions, lib.tensor)


def test_validation_can_be_turned_off(lib):
    d = lib.distributions
    assert (
        d.Uniform(0, 1, validate_args=False).expand((2,)).log_prob(lib.tensor(2.0))[1] == -math.inf
    )
    d.Distribution.set_default_validate_args(False)
    try:
        assert d.Normal(0, -1).scale == -1
    finally:
        d.Distribution.set_default_validate_args(True)


def test_a_users_family_gets_entropy_and_divergence(lib):
    d = lib.distributions

    class Waiting(d.ExponentialFamily):
        arg_constraints = {"rate": d.constraints.positive}
        _mean_carrier_measure = 0

        def __init__(self, rate):
            (self.rate,) = d.utils.broadcast_all(rate)
            super().__init__(self.rate.shape)

        @property
        def _natural_params(self):
            return (-self.rate,)

        def _log_normalizer(self, x):
            return -(-x).log()

    assert repr(Waiting(2)) == "Waiting(rate: 2.0)"
    assert Waiting(2).entropy().item() == pytest.approx(1 - math.log(2))
    assert d.kl_divergence(Waiting(2), Waiting(1)).item() == pytest.approx(math.log(2) - 0.5)
    d.register_kl(Waiting, Waiting)(lambda p, q: "registered")
    assert d.kl_divergence(Waiting(2), Waiting(1)) == "registered"


@pytest.mark.parametrize("name", ["Normal", "Bernoulli-logits", "Exponential"])
def test_natural_parameters_give_the_same_entropy(name):
    p = CASES[name](andon.distributions, *leaves(andon))
    assert andon.allclose(andon.distributions.ExponentialFamily.entropy(p), p.entropy())


def test_a_subclass_with_its_own_state_must_expand_itself(lib):
    class Standard(lib.distributions.Normal):
        def __init__(self):
            super().__init__(0, 1)

    with pytest.raises(NotImplementedError):
        Standard().expand((2,))


@pytest.mark.parametrize(
    "make",
    [
        lambda c: c.real_vector,
        lambda c: c.positive,
        lambda c: c.greater_than_eq(3),
        lambda c: c.less_than(-3),
        lambda c: c.independent(c.half_open_interval(4, 6), 1),
    ],
)
def test_a_bijection_reaches_its_constraint(lib, make):
    constraint = make(lib.distributions.constraints)
    transform = lib.distributions.biject_to(constraint)
    x = lib.tensor([-2.0, 0.5], requires_grad=True)
    y = transform(x)
    (slopes,) = lib.autograd.grad(y.sum(), x)
    assert constraint.check(y).all() and lib.allclose(transform.inv(y), x, atol=1e-4)
    assert lib.allclose(transform.log_abs_det_jacobian(x, y).sum(), slopes.abs().log().sum())


@pytest.mark.parametrize("diag", [-1, 0, 1])
def test_triangles_and_vectors(lib, diag):
    utils = lib.distributions.utils
    matrix = lib.arange(32.0).view(2, 4, 4)
    assert lib.equal(
        utils.vec_to_tril_matrix(utils.tril_matrix_to_vec(matrix, diag), diag), matrix.tril(diag)
    )
