from functools import partial

import torch
import torch.nn.functional as F

TITLE = "float32 GEMM, other shapes (rows x depth x columns)"


def linear(rows, depth, columns):
    return partial(
        F.linear, torch.randn(rows, depth), torch.randn(columns, depth), torch.randn(columns)
    )


def input_grad(rows, depth, columns):
    return partial(torch.mm, torch.randn(rows, depth), torch.randn(depth, columns))


def weight_grad(rows, depth, columns):
    return partial(torch.mm, torch.randn(depth, rows).t(), torch.randn(depth, columns))


def batch_of_64(rows, depth, columns):
    return partial(torch.bmm, torch.randn(64, rows, depth), torch.randn(64, columns, depth).mT)


SHAPES = [
    (linear, 1, 1024, 1024),
    (linear, 8, 1024, 1024),
    (linear, 32, 1024, 1024),
    (linear, 128, 3136, 128),
    (linear, 128, 784, 10),
    (linear, 4096, 512, 1),
    (linear, 1024, 768, 3072),
    (input_grad, 1, 1024, 1024),
    (input_grad, 8, 1024, 1024),
    (input_grad, 128, 128, 3136),
    (weight_grad, 128, 128, 3136),
    (weight_grad, 1024, 1024, 1024),
    (weight_grad, 10, 4096, 128),
    (batch_of_64, 128, 64, 128),
    (batch_of_64, 16, 16, 16),
]
NAMED = {f"{make.__name__} {m}x{k}x{n}": (make, m, k, n) for make, m, k, n in SHAPES}
CASES = {name: partial(*case) for name, case in NAMED.items()}
