import numpy as np
import pytest

import andon
from harness import FLOATS, HALVES, POSITIVE, WIDE_FLOATS, Args, Op, Raises, T

ALL_THREE = [True, True, True]
ops = andon._C._ops


def running(channels, dtype=None):
    return [T(channels, dtype=dtype, domain=POSITIVE, grad=False, finite=True) for _ in range(2)]


def batch(*shape, affine=True, tracked=True, dtype=None):
    channels = shape[1]
    parameters = [T(channels, dtype=dtype, finite=True) if affine else None for _ in range(2)]
    return Args(T(*shape), *parameters, *(running(channels, dtype) if tracked else [None, None]))


def layer(*shape, dims=1, weight=True, bias=True):
    normalized = shape[-dims:]
    return Args(
        T(*shape),
        normalized,
        *(T(*normalized, finite=True) if given else None for given in (weight, bias)),
    )


TRAIN = {"training": True, "momentum": 0.3, "eps": 1e-3}
EVAL = TRAIN | {"training": False}
BATCHES = [
    batch(5, 3),
    batch(35, 67),
    batch(3, 2, 7),
    batch(2, 3, 5, 5),
    batch(4, 3, 2, affine=False),
    batch(2, 2, 2, 3, 2),
    batch(16, 13, 7, 7),
]
LARGE_BATCHES = [batch(67, 37, 7, 7), batch(9, 7, 33, 31), batch(1031, 67), batch(2, 1, 70_001)]
LAYERS = [
    layer(3, 5),
    layer(35, 67),
    layer(2, 3, 4, dims=2),
    layer(19),
    layer(3, 5, weight=False),
    layer(3, 5, bias=False),
    layer(3, 5, weight=False, bias=False),
]
LARGE_LAYERS = [layer(1031, 67), layer(5, 9001)]

OPS = [
    Op(
        "batch_norm",
        dtypes=FLOATS,
        samples=[*BATCHES, batch(4, 3, 2, dtype="float32").only(HALVES)],
        kwargs=[mode | {"cudnn_enabled": False} for mode in (TRAIN, EVAL)],
        errors=[
            Raises(
                RuntimeError,
                T(4, 3),
                T(2),
                None,
                None,
                None,
                True,
                0.1,
                1e-5,
                False,
                match=r"weight.*\[3\]",
            ),
            Raises(RuntimeError, T(4, 3), None, None, *running(4), True, 0.1, 1e-5, False),
            Raises(
                RuntimeError, T(4, 3), None, None, *running(3, "float64"), True, 0.1, 1e-5, False
            ),
            Raises(
                RuntimeError,
                T(4, 3),
                None,
                None,
                None,
                None,
                False,
                0.1,
                1e-5,
                False,
                match="running_mean",
            ),
            Raises(ValueError, T(4, 3), None, None, T(3), None, True, 0.1, 1e-5, False),
            Raises(IndexError, T(4), None, None, None, None, True, 0.1, 1e-5, False),
        ],
        large=LARGE_BATCHES,
        covers=["native_batch_norm_backward"],
        slack={"float32": 2},
    ),
    Op(
        "native_batch_norm",
        dtypes=FLOATS,
        samples=[batch(5, 3, tracked=False), batch(3, 2, 7)],
        kwargs=[TRAIN],
        # The saved statistics of halves stay in float32.
        differs=HALVES,
        skip={"empty": "PyTorch refuses an empty batch here, though not in batch_norm"},
    ),
    Op(
        "layer_norm",
        dtypes=FLOATS,
        samples=LAYERS,
        kwargs=[{}, {"eps": 0.5}],
        errors=[
            Raises(RuntimeError, T(2, 3), (2,), match=r"\[2, 3\], got \[2\]"),
            Raises(RuntimeError, T(3), (1, 3)),
            Raises(RuntimeError, T(3), ()),
            Raises(RuntimeError, T(2, 3), (3,), T(2), match="weight"),
            Raises(RuntimeError, T(2, 3), (3,), T(3), T(1, 3), match="bias"),
        ],
        large=LARGE_LAYERS,
        covers=["native_layer_norm_backward"],
        slack={"float32": 2},
    ),
    Op(
        "native_layer_norm",
        dtypes=FLOATS,
        samples=LAYERS[:3],
        kwargs=[{"eps": 1e-5}],
        differs=HALVES,
        slack={"float32": 2},
        skip={"nonfinite": "here PyTorch makes an infinite mean NaN"},
    ),
]


def standardized(array, dims):
    exact = array.astype(float)
    return (exact - exact.mean(dims, keepdims=True)) / np.sqrt(
        exact.var(dims, keepdims=True) + 1e-5
    )


def train(x):
    return andon.batch_norm(x, None, None, None, None, True, 0.1, 1e-5, False)


@pytest.mark.parametrize("layout", [andon.contiguous_format, andon.channels_last])
def test_a_large_mean_does_not_spoil_the_variance(layout):
    array = (np.random.default_rng(0).standard_normal((40, 3, 9, 50)) + 1e4).astype("float32")
    x = andon.from_numpy(array).contiguous(memory_format=layout)
    np.testing.assert_allclose(train(x).numpy(), standardized(array, (0, 2, 3)), atol=5e-3)
    np.testing.assert_allclose(
        andon.layer_norm(x, (50,)).numpy(), standardized(array, 3), atol=5e-3
    )


def test_batch_norm_keeps_channels_last():
    x = andon.ones(2, 3, 4, 5).contiguous(memory_format=andon.channels_last)
    assert train(x).stride() == x.stride()


def test_layer_norm_of_a_sample_ignores_its_batch():
    x = andon.randn(70, 131, generator=andon.Generator().manual_seed(0))
    assert andon.equal(andon.layer_norm(x, (131,))[33], andon.layer_norm(x[33], (131,)))


@pytest.mark.parametrize("dtype", [WIDE_FLOATS[0], HALVES[0]])
def test_a_second_call_may_update_statistics_that_the_first_has_saved(dtype):
    x = andon.tensor([[1.0], [3.0]], dtype=getattr(andon, dtype), requires_grad=True)
    mean, variance = x.new_zeros(1), x.new_ones(1)
    results = [
        andon.batch_norm(x, None, None, mean, variance, True, 0.5, 1e-5, False) for _ in range(2)
    ]
    andon.cat(results).sum().backward()
    assert (mean.item(), variance.item()) == (1.5, 1.75)


@pytest.mark.parametrize("wrong", range(7))
def test_batch_norm_backward_checks_every_shape(wrong):
    tensors = [andon.ones(4, 3), andon.ones(4, 3), *(andon.ones(3) for _ in range(5))]
    tensors[wrong] = andon.ones(4, 2) if wrong < 2 else andon.ones(2)
    with pytest.raises(RuntimeError, match="shape"):
        ops.native_batch_norm_backward(*tensors, wrong > 4, 1e-5, ALL_THREE)


@pytest.mark.parametrize("wrong", range(5))
def test_layer_norm_backward_checks_every_shape(wrong):
    tensors = [andon.ones(shape) for shape in [(4, 3), (4, 3), (4, 1), (4, 1), (3,)]]
    tensors[wrong] = andon.ones(2, 3)
    with pytest.raises(RuntimeError, match="shape"):
        ops.native_layer_norm_backward(*tensors[:2], (3,), *tensors[2:], None, ALL_THREE)
