from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

TITLE = "A Transformer's training step, with AdamW, a causal mask and padding masks"
MEMORY = True
WORDS = 1000


def training_step(width, heads, layers, batch, length, dropout):
    embedding = nn.Embedding(WORDS, width)
    transformer = nn.Transformer(width, heads, layers, layers, 4 * width, dropout, batch_first=True)
    scores = nn.Linear(width, WORDS)
    parameters = nn.ModuleList([embedding, transformer, scores]).parameters()
    optimizer = torch.optim.AdamW(parameters, lr=1e-4)
    causal = nn.Transformer.generate_square_subsequent_mask(length)
    padding = torch.arange(length) >= torch.randint(length // 2, length + 1, (batch, 1))
    masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}

    def step():
        # New words, lest the model learn the batch by heart and its gradients become denormal.
        source, target, labels = torch.randint(WORDS, (3, batch, length))
        optimizer.zero_grad()
        hidden = transformer(embedding(source), embedding(target), tgt_mask=causal, **masks)
        F.cross_entropy(scores(hidden).flatten(0, 1), labels.flatten()).backward()
        optimizer.step()

    return step


SIZES = [(128, 4, 2, 32, 32), (256, 4, 2, 2, 512), (512, 8, 3, 8, 64)]
NAME = "width {}, {} heads, {} layers each, {} of {} words, dropout {}"
CASES = {
    NAME.format(*sizes, dropout): partial(training_step, *sizes, dropout)
    for sizes in SIZES
    for dropout in (0.1, 0)
}
