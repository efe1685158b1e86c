from functools import partial

import torch
import torch.nn.functional as F

TITLE = "Reductions, norms, losses and indexing"


def forward(function, *shape):
    x = torch.randn(shape)
    return lambda: function(x)


def both_passes(function, *shape, parameters=(), layout=torch.contiguous_format):
    x = torch.randn(shape).contiguous(memory_format=layout)
    inputs = [t.requires_grad_() for t in (x, *map(torch.randn, parameters))]
    grad = torch.randn_like(function(*inputs))
    return lambda: torch.autograd.grad(function(*inputs), inputs, grad)


def batch_norm(*shape, layout=torch.contiguous_format):
    def function(x, weight, bias):
        return F.batch_norm(x, None, None, weight, bias, training=True)

    return both_passes(function, *shape, parameters=[shape[1]] * 2, layout=layout)


def layer_norm(rows, width):
    return both_passes(
        lambda x, w, b: F.layer_norm(x, (width,), w, b), rows, width, parameters=[width] * 2
    )


def cross_entropy(rows, classes):
    target = torch.randint(classes, (rows,))
    return both_passes(lambda x: F.cross_entropy(x, target), rows, classes)


def embedding(tokens, rows, width):
    index = torch.randint(rows, (tokens,))
    return both_passes(lambda weight: F.embedding(index, weight), rows, width)


CASES = {
    "sum, 200,000": partial(forward, torch.sum, 200_000),
    "sum of columns, 1,000 by 300": partial(forward, lambda x: x.sum(0), 1000, 300),
    "sum per channel, 64 by 32 by 14 by 14": partial(
        forward, lambda x: x.sum((0, 2, 3)), 64, 32, 14, 14
    ),
    "var of rows, 1,000 by 300": partial(forward, lambda x: x.var(1), 1000, 300),
    "argmax of rows, 1,000 by 300": partial(forward, lambda x: x.argmax(1), 1000, 300),
    "sort, 100,000": partial(forward, torch.sort, 100_000),
    "top 5 of rows, 256 by 1,000": partial(forward, lambda x: x.topk(5), 256, 1000),
    "mask indexing, 500 by 500": partial(forward, lambda x: x[x > 0], 500, 500),
    "softmax, 512 by 384": partial(forward, lambda x: x.softmax(1), 512, 384),
    "softmax of channels, 8 by 21 by 4,000": partial(forward, lambda x: x.softmax(1), 8, 21, 4000),
    "cross-entropy and gradient, 128 by 10": partial(cross_entropy, 128, 10),
    "cross-entropy and gradient, 256 by 5,000": partial(cross_entropy, 256, 5000),
    "batch norm and gradient, 64 by 32 by 28 by 28": partial(batch_norm, 64, 32, 28, 28),
    "the same, channels last": partial(batch_norm, 64, 32, 28, 28, layout=torch.channels_last),
    "batch norm and gradient, 64 by 128 by 7 by 7": partial(batch_norm, 64, 128, 7, 7),
    "layer norm and gradient, 2,048 by 384": partial(layer_norm, 2048, 384),
    "embedding and gradient, 4,096 of 5,000 by 128": partial(embedding, 4096, 5000, 128),
}
