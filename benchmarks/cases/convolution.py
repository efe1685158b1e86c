from functools import partial

import torch
from torch import nn

TITLE = "Convolution and pooling, forward and backward"


def passes(make_layer, *shape):
    layer = make_layer()
    # Nothing needs the gradient of an image.
    x = torch.randn(shape, requires_grad=shape[1] > 3)
    inputs = [t for t in (x, *layer.parameters()) if t.requires_grad]
    grad = torch.randn_like(layer(x))
    return lambda: torch.autograd.grad(layer(x), inputs, grad)


def conv(batch, inputs, outputs, side, kernel, **options):
    layer = partial(nn.Conv2d, inputs, outputs, kernel, padding=kernel // 2, **options)
    return partial(passes, layer, batch, inputs, side, side)


CASES = {
    "3x3, 1 to 32, 128 of 28x28": conv(128, 1, 32, 28, 3),
    "3x3, 32 to 64, 128 of 14x14": conv(128, 32, 64, 14, 3),
    "3x3, 64 to 64, 8 of 56x56": conv(8, 64, 64, 56, 3),
    "3x3, 256 to 256, 16 of 14x14": conv(16, 256, 256, 14, 3),
    "3x3, 512 to 512, 32 of 4x4": conv(32, 512, 512, 4, 3),
    "3x3 stride 2, 64 to 128, 16 of 28x28": conv(16, 64, 128, 28, 3, stride=2),
    "5x5, 6 to 16, 64 of 14x14": conv(64, 6, 16, 14, 5),
    "7x7 stride 2, 3 to 64, 4 of 224x224": conv(4, 3, 64, 224, 7, stride=2),
    "1x1, 256 to 64, 16 of 28x28": conv(16, 256, 64, 28, 1),
    "depthwise 3x3, 144, 16 of 28x28": conv(16, 144, 144, 28, 3, groups=144),
    "1-D, 5 taps, 64 to 64, 16 of 1000": partial(
        passes, partial(nn.Conv1d, 64, 64, 5), 16, 64, 1000
    ),
    "max pool 2x2, 128x32 of 28x28": partial(passes, partial(nn.MaxPool2d, 2), 128, 32, 28, 28),
    "max pool 3x3 stride 2, 8x64 of 56x56": partial(
        passes, partial(nn.MaxPool2d, 3, 2, 1), 8, 64, 56, 56
    ),
    "mean pool 2x2, 128x32 of 28x28": partial(passes, partial(nn.AvgPool2d, 2), 128, 32, 28, 28),
}
