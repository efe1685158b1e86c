"""Bounds the error of the vector math, in units of the last place, over each function's domain."""

import math

import numpy as np
import pytest

import andon

COUNT = 20_000
DTYPES = [np.float32, np.float64]
WIDE = np.longdouble


def by_element(function):
    """For what NumPy lacks. These references have only a double's precision."""

    def guarded(x):
        try:
            return function(x)
        except (OverflowError, ValueError):
            return math.inf

    return lambda values: np.array([guarded(x) for x in values.astype(float).tolist()], WIDE)


# The largest error allowed, and the reference. Where that is in double, its own error counts too.
UNARY = {
    "exp": (1.5, np.exp),
    "exp2": (1.5, np.exp2),
    "expm1": (2, np.expm1),
    "log": (1.5, np.log),
    "log2": (2, np.log2),
    "log10": (0.6, np.log10),
    "log1p": (2, np.log1p),
    "sin": (2.5, np.sin),
    "cos": (2.5, np.cos),
    "tan": (4, np.tan),
    "asin": (2.5, np.arcsin),
    "acos": (1.5, np.arccos),
    "atan": (2, np.arctan),
    "sinh": (2, np.sinh),
    "cosh": (2, np.cosh),
    "tanh": (3, np.tanh),
    "asinh": (2.5, np.arcsinh),
    "acosh": (2.5, np.arccosh),
    "atanh": (2.5, np.arctanh),
    "sqrt": (0.5, np.sqrt),
    "erf": (2.5, by_element(math.erf)),
    "erfc": (6, by_element(math.erfc)),
}
BINARY = {
    "pow": (1, np.power),
    "atan2": (2, np.arctan2),
    "hypot": (1.5, np.hypot),
    "fmod": (0, np.fmod),
    "remainder": (0.5, np.remainder),
}


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, info.max, np.inf]
    return np.array([np.nan, *sizes, *(-dtype(size) for size in sizes)], dtype)


def spread(dtype, seed):
    """Numbers of every magnitude, and dense where the functions change method or overflow."""
    rng = np.random.default_rng(seed)
    info = np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(COUNT * info.bits // 8), dtype)
    limits = (1, 4, 30, 1.2 * np.log(info.max), 2e5)
    parts = [
        any_bits[np.isfinite(any_bits)],
        *(rng.uniform(-limit, limit, COUNT) for limit in limits),
        1 + rng.uniform(-1, 1, COUNT) ** 9,
        np.arange(COUNT) * (np.pi / 2),
        np.round(2 ** rng.uniform(10, 45, COUNT)) * (np.pi / 2),
    ]
    return rng.permutation(np.concatenate([part.astype(dtype) for part in parts]))[: 8 * COUNT]


def evaluate(name, *inputs):
    return getattr(andon, name)(*(andon.from_numpy(x.copy()) for x in inputs)).numpy()


def assert_within(bound, actual, exact, inputs):
    rounded = exact.astype(actual.dtype)
    same = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
    unit = np.spacing(np.minimum(np.abs(rounded), np.finfo(actual.dtype).max / 1.5))
    errors = np.where(same, 0, np.nan_to_num(np.abs(actual - exact) / unit, nan=np.inf))
    worst = errors.argmax()
    where = [x[worst] for x in inputs]
    assert errors[worst] <= bound, f"at {where}: {actual[worst]}, not {exact[worst]}"


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", UNARY)
def test_unary(name, dtype):
    bound, reference = UNARY[name]
    x = np.concatenate([special_values(dtype), spread(dtype, 0)])
    actual, exact = evaluate(name, x), reference(x.astype(WIDE))
    assert_within(bound, actual, exact, [x])
    assert (np.signbit(actual) == np.signbit(exact))[exact == 0].all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", BINARY)
def test_binary(name, dtype):
    bound, reference = BINARY[name]
    grid = [side.ravel() for side in np.meshgrid(*[special_values(dtype)] * 2)]
    x, y = (np.concatenate([side, spread(dtype, seed)]) for seed, side in enumerate(grid))
    actual, exact = evaluate(name, x, y), reference(x.astype(WIDE), y.astype(WIDE))
    assert_within(bound, actual, exact, [x, y])
    # A zero remainder has the dividend's sign, as in PyTorch; NumPy gives it the divisor's.
    assert name == "remainder" or (np.signbit(actual) == np.signbit(exact))[exact == 0].all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_pow_near_overflow(dtype):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.5, 2, COUNT).astype(dtype)
    y = (rng.uniform(-1, 1, COUNT) * np.log(np.finfo(dtype).max) / np.log(x)).astype(dtype)
    assert_within(1, evaluate("pow", x, y), np.power(x.astype(WIDE), y.astype(WIDE)), [x, y])


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_results_are_exact(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    powers = [(b, n, b**n) for b in range(-200, 200) for n in range(54) if abs(b) ** n < limit]
    base, exponent, power = np.array(powers, dtype).T
    assert (evaluate("pow", base, exponent) == power).all()
    steps = np.arange(11).astype(dtype)
    assert (evaluate("log10", np.array([10**n for n in range(11)], dtype)) == steps).all()
    assert (evaluate("log2", evaluate("exp2", -13 * steps)) == -13 * steps).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_gelu_is_accurate_in_its_tail(dtype):
    x = np.linspace(-12, 6, COUNT).astype(dtype)
    exact = x * by_element(math.erfc)(x.astype(WIDE) / -np.sqrt(WIDE(2))) / 2
    actual = andon._C._ops.gelu(andon.from_numpy(x)).numpy()
    # In double the reference's argument is rounded, which costs it about x^2 units.
    assert_within(8 if dtype is np.float32 else 200, actual, exact, [x])


def test_erfinv_inverts_erf():
    y = np.concatenate([np.linspace(0, 1, COUNT)[1:-1], np.logspace(-300, -1, 300)])
    np.testing.assert_allclose(by_element(math.erf)(evaluate("erfinv", -y)), -y, rtol=1e-15)
    gaps = 2.0 ** -np.arange(2, 54)
    np.testing.assert_allclose(
        by_element(math.erfc)(evaluate("erfinv", 1 - gaps)), gaps, rtol=3e-14
    )


def test_lgamma():
    x = spread(np.float64, 0)
    actual, exact = evaluate("lgamma", x), by_element(math.lgamma)(x).astype(float)
    np.testing.assert_allclose(actual, exact, rtol=2e-15, atol=6e-15)
    assert evaluate("lgamma", np.array([1.0, 2.0])).tolist() == [0, 0]


def test_digamma_follows_its_recurrence():
    x = np.arange(-2000, 2000) / 64 + 1 / 128
    steps = evaluate("digamma", x + 1) - evaluate("digamma", x)
    np.testing.assert_allclose(steps, 1 / x, rtol=0, atol=1e-13)
    assert evaluate("digamma", np.array([1.0]))[0] == pytest.approx(-np.euler_gamma, abs=1e-15)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["sin", "tan", "fmod"])
def test_a_lane_ignores_its_neighbours(name, dtype):
    """These take a slower path when any lane of a vector needs it."""
    inputs = [spread(dtype, seed)[:500] for seed in range(2 if name == "fmod" else 1)]
    alone = [evaluate(name, *(np.full(16, x[i]) for x in inputs))[0] for i in range(500)]
    np.testing.assert_array_equal(evaluate(name, *inputs), alone)
