"""Linear and convolutional layers, and the commonest activations, norms and losses."""

import pytest

from . import IMAGE, ROWS, SIGNAL, case

ACTIVATIONS = (
    "Identity ReLU ReLU6 LeakyReLU ELU CELU SELU GELU SiLU Mish Sigmoid Tanh LogSigmoid Softplus "
    "Hardtanh Hardsigmoid Hardswish Hardshrink Softshrink Tanhshrink GLU PReLU"
)
IN_PLACE = "ReLU ReLU6 LeakyReLU ELU CELU SELU SiLU Mish Hardtanh Hardsigmoid Hardswish"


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
    case("SyncBatchNorm", IMAGE, 4, momentum=0.4),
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
