"""Every layer against PyTorch's, from one seed: starting values, repr, results and gradients."""

import numpy as np
import pytest

import andon

IMAGE, SIGNAL, ROWS = (2, 4, 7, 6), (2, 4, 9), (5, 4)
ACTIVATIONS = (
    "Identity ReLU ReLU6 LeakyReLU ELU CELU SELU GELU SiLU Mish Sigmoid Tanh LogSigmoid Softplus "
    "Hardtanh Hardsigmoid Hardswish Hardshrink Softshrink Tanhshrink GLU PReLU"
)
IN_PLACE = "ReLU ReLU6 LeakyReLU ELU CELU SELU SiLU Mish Hardtanh Hardsigmoid Hardswish"


def case(name, inputs, *args, **kwargs):
    """`inputs` is a shape, or a function from the library to a list of tensors."""
    return pytest.param(name, inputs, args, kwargs, id=f"{name}{args or ''}{kwargs or ''}")


def classes(lib):
    return [lib.randn(6, 4), lib.tensor([0, 3, 1, 1, 2, 3])]


def indices(lib):
    return [lib.tensor([[0, 5, 5], [2, 5, 1]])]


def pair(lib):
    return [lib.rand(5, 4), lib.rand(5, 4)]


WEIGHTS = lambda lib: lib.tensor([0.5, 1.0, 2.0, 3.0])  # noqa: E731

CASES = [
    *(case(name, ROWS) for name in ACTIVATIONS.split()),
    *(case(name, ROWS, inplace=True) for name in IN_PLACE.split()),
    *(case(name, SIGNAL, 1) for name in ("Softmax", "LogSoftmax", "Softmin", "GLU")),
    *(case(name, ROWS, 0.3) for name in ("LeakyReLU", "ELU", "CELU", "Hardshrink", "Softshrink")),
    case("GELU", ROWS, "tanh"),
    case("Softplus", ROWS, 2.0, 1.0),
    case("Threshold", ROWS, 0.2, -3),
    case("Hardtanh", ROWS, -0.5, 0.25),
    case("PReLU", IMAGE, 4, 0.1),
    case("Flatten", IMAGE),
    case("Flatten", IMAGE, 0, 2),
    case("Unflatten", ROWS, 1, (2, 2)),
    case("Linear", ROWS, 4, 3),
    case("Linear", SIGNAL, 9, 20, bias=False),
    case("Conv1d", SIGNAL, 4, 6, 3, stride=2, padding=1, groups=2),
    case("Conv1d", SIGNAL[1:], 4, 2, 4, padding="same", padding_mode="circular"),
    case("Conv2d", IMAGE, 4, 5, 3, padding="same", dilation=2, bias=False),
    case("Conv2d", IMAGE, 4, 4, (2, 3), stride=(2, 1), padding="valid", groups=4),
    *(
        case("Conv2d", IMAGE, 4, 3, 3, padding=(1, 2), padding_mode=mode)
        for mode in ("zeros", "reflect", "replicate", "circular")
    ),
    case("ConvTranspose1d", SIGNAL, 4, 6, 3, stride=2, groups=2),
    case("ConvTranspose2d", IMAGE, 4, 2, 3, stride=2, padding=1, output_padding=1),
    case("ConvTranspose2d", lambda lib: [lib.randn(IMAGE), (16, 13)], 4, 2, 3, stride=2),
    case("MaxPool1d", SIGNAL, 3, 2, 1, return_indices=True),
    case("MaxPool2d", IMAGE, 2),
    case("MaxPool2d", IMAGE, (3, 2), 2, 1, dilation=2, ceil_mode=True),
    case("AvgPool1d", SIGNAL, 2, padding=1, count_include_pad=False),
    case("AvgPool2d", IMAGE, 3, 2, 1, ceil_mode=True, divisor_override=5),
    case("AdaptiveAvgPool1d", SIGNAL, 4),
    case("AdaptiveAvgPool2d", IMAGE, (None, 4)),
    case("AdaptiveMaxPool1d", SIGNAL, 4),
    case("AdaptiveMaxPool2d", IMAGE, 3, return_indices=True),
    case("BatchNorm1d", ROWS, 4),
    case("BatchNorm1d", SIGNAL, 4, momentum=None, affine=False),
    case("BatchNorm2d", IMAGE, 4, eps=1e-3, momentum=0.4, bias=False),
    case("BatchNorm2d", IMAGE, 4, track_running_stats=False),
    case("BatchNorm3d", (*IMAGE, 2), 4),
    case("LayerNorm", IMAGE, [7, 6], 1e-3),
    case("LayerNorm", ROWS, 4, bias=False),
    case("LayerNorm", ROWS, 4, elementwise_affine=False),
    case("Embedding", indices, 6, 4),
    case("Embedding", indices, 6, 4, -1, max_norm=1.0, norm_type=1.0, scale_grad_by_freq=True),
    *(case(name, SIGNAL, 0.0) for name in ("Dropout", "Dropout1d", "AlphaDropout")),
    case("Dropout2d", IMAGE, 1.0, inplace=True),
    *(
        case(name, inputs, reduction=reduction)
        for reduction in ("none", "mean", "sum")
        for names, inputs in (
            ("MSELoss L1Loss SmoothL1Loss BCELoss BCEWithLogitsLoss CrossEntropyLoss", pair),
            ("CrossEntropyLoss NLLLoss", classes),
        )
        for name in names.split()
    ),
    case("SmoothL1Loss", pair, beta=0.2),
    case("NLLLoss", classes, ignore_index=1),
    case("CrossEntropyLoss", classes, ignore_index=3, label_smoothing=0.2),
    pytest.param("CrossEntropyLoss", classes, (WEIGHTS,), {}, id="weighted CrossEntropyLoss"),
    pytest.param("BCELoss", pair, (WEIGHTS,), {}, id="weighted BCELoss"),
    pytest.param("BCEWithLogitsLoss", pair, (WEIGHTS,), {"pos_weight": WEIGHTS}, id="pos_weight"),
]


def exercise(lib, name, inputs, args, kwargs):
    """The layer, and every tensor from two training steps and one in eval mode."""
    lib.manual_seed(3)
    args = [value(lib) if callable(value) else value for value in args]
    kwargs = {key: value(lib) if callable(value) else value for key, value in kwargs.items()}
    layer = getattr(lib.nn, name)(*args, **kwargs)
    found = {f"initial {key}": value.clone() for key, value in layer.state_dict().items()}
    for step, is_training in enumerate([True, True, False]):
        lib.manual_seed(step)
        first, *rest = inputs(lib) if callable(inputs) else [lib.randn(inputs) * 2]
        first.requires_grad_(first.is_floating_point())
        output = layer.train(is_training)(first.clone(), *rest)
        if isinstance(output, tuple):
            output, found[f"indices {step}"] = output
        output.backward(lib.rand(output.shape, generator=lib.Generator()))
        found[f"output {step}"] = output
        if first.requires_grad:
            found[f"input grad {step}"] = first.grad
    found |= {f"{key} grad": value.grad for key, value in layer.named_parameters()}
    found |= layer.state_dict()
    return layer, {key: value.detach().numpy() for key, value in found.items()}


@pytest.mark.parametrize(("name", "inputs", "args", "kwargs"), CASES)
def test_layer_matches_pytorch(torch, name, inputs, args, kwargs):
    layer, actual = exercise(andon, name, inputs, args, kwargs)
    reference, expected = exercise(torch, name, inputs, args, kwargs)
    assert repr(layer) == repr(reference)
    assert type(layer).__module__.split(".")[1:] == type(reference).__module__.split(".")[1:]
    # A pickle of either library's layer must have all that the other's methods read.
    assert vars(layer).keys() == vars(reference).keys()
    assert list(actual) == list(expected)
    for key, value in expected.items():
        np.testing.assert_allclose(actual[key], value, 2e-4, 3e-5, err_msg=key, strict=True)


@pytest.mark.parametrize(("name", "inputs", "args", "kwargs"), CASES)
def test_layer_repeats_from_a_seed_and_stays_finite(name, inputs, args, kwargs):
    _, first = exercise(andon, name, inputs, args, kwargs)
    _, second = exercise(andon, name, inputs, args, kwargs)
    for key, value in first.items():
        assert np.isfinite(value).all() and value.tobytes() == second[key].tobytes(), key


def test_every_layer_is_in_the_table():
    containers = set(andon.nn.modules.container.__all__) | {"Module"}
    assert {entry.values[0] for entry in CASES} == set(andon.nn.modules.__all__) - containers


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (ValueError, lambda nn, x: nn.Conv2d(3, 4, 1, groups=2)),
        (ValueError, lambda nn, x: nn.Conv2d(3, 4, 1, padding="full")),
        (ValueError, lambda nn, x: nn.Conv2d(3, 4, 1, stride=2, padding="same")),
        (ValueError, lambda nn, x: nn.Conv2d(3, 4, 1, padding_mode="edge")),
        (ValueError, lambda nn, x: nn.ConvTranspose1d(3, 4, 1, padding_mode="reflect")),
        (ValueError, lambda nn, x: nn.ConvTranspose1d(1, 1, 1, stride=2)(x, [9])),
        (ValueError, lambda nn, x: nn.Dropout(1.5)),
        (ValueError, lambda nn, x: nn.BatchNorm2d(3)(x)),
        (ValueError, lambda nn, x: nn.BatchNorm1d(3)(x)),
        (ValueError, lambda nn, x: nn.MSELoss(reduction="total")(x, x)),
        (ValueError, lambda nn, x: nn.BCELoss()(x, x[0])),
        (ValueError, lambda nn, x: nn.BCEWithLogitsLoss()(x, x[0])),
        (AssertionError, lambda nn, x: nn.Embedding(3, 2, padding_idx=3)),
        (AssertionError, lambda nn, x: nn.Hardtanh(1, 0)),
        (TypeError, lambda nn, x: nn.Unflatten(0, 3)),
        (RuntimeError, lambda nn, x: nn.Linear(2, 2)(x)),
        (RuntimeError, lambda nn, x: nn.Linear(-1, 2)),
        (RuntimeError, lambda nn, x: nn.Dropout1d()(x[0])),
    ],
)
def test_bad_settings_and_inputs(lib, error, misuse):
    with pytest.raises(error):
        misuse(lib.nn, lib.ones(1, 3))


@pytest.mark.parametrize(
    ("name", "shape"), [("Dropout1d", (200, 5)), ("Dropout2d", (20, 10, 1, 5))]
)
def test_channel_dropout_drops_whole_channels(lib, name, shape):
    lib.manual_seed(0)
    rows = getattr(lib.nn, name)(0.75)(lib.ones(shape)).reshape(200, 5).tolist()
    assert {tuple(row) for row in rows} == {(0,) * 5, (4,) * 5}


def test_functions_without_a_layer(lib):
    F = lib.nn.functional
    x = lib.tensor([[3.0, 4.0], [0.0, 0.0]])
    assert F.normalize(x).flatten().tolist() == pytest.approx([0.6, 0.8, 0, 0])
    weight = lib.tensor([[1.0, 3.0], [0.0, 0.0]])
    assert F.l1_loss(x, x * 0, weight=weight).item() == 15 / 4
    assert F.mse_loss(x, x * 0, weight=weight, reduction="sum").item() == 57
    with pytest.warns(UserWarning, match="target size"):
        F.mse_loss(x, x[0])
    with pytest.warns(UserWarning, match="reduction='sum'"):
        assert F.l1_loss(x, x * 0, size_average=False).item() == 7
    with pytest.warns(UserWarning, match="dim"):
        assert F.softmax(x)[1].tolist() == [0.5, 0.5]


def test_pretrained_embedding_is_frozen(lib):
    layer = lib.nn.Embedding.from_pretrained(lib.eye(2))
    assert layer(lib.tensor(1)).tolist() == [0, 1] and not layer.weight.requires_grad
