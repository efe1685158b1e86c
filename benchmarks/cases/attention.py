from functools import partial

import torch
import torch.nn.functional as F

TITLE = "Attention, at batch × heads × length × width"
MEMORY = True


def attention(shape, backward=True, **options):
    inputs = [torch.randn(shape, requires_grad=backward) for _ in range(3)]
    grad = torch.randn(shape)

    def run():
        out = F.scaled_dot_product_attention(*inputs, **options)
        if backward:
            torch.autograd.grad(out, inputs, grad)

    return run


CASES = {
    "8×12×197×64, forward": partial(attention, (8, 12, 197, 64), backward=False),
    "32×8×40×32, both passes, dropout": partial(attention, (32, 8, 40, 32), dropout_p=0.1),
    "2×12×512×64, both passes, causal": partial(attention, (2, 12, 512, 64), is_causal=True),
    "1×1×8192×64, both passes": partial(attention, (1, 1, 8192, 64)),
}
