from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

TITLE = "A training step of a recurrent language model: embedding, layers, 96 logits, AdamW"
MEMORY = True
SYMBOLS = 96


def training_step(kind, layers, hidden, steps, batch):
    embedding = nn.Embedding(SYMBOLS, hidden)
    recurrent = kind(hidden, hidden, layers)
    head = nn.Linear(hidden, SYMBOLS)
    optimizer = torch.optim.AdamW(nn.ModuleList([embedding, recurrent, head]).parameters(), lr=1e-4)

    def step():
        text = torch.randint(SYMBOLS, (steps + 1, batch))
        optimizer.zero_grad()
        features, _ = recurrent(embedding(text[:-1]))
        F.cross_entropy(head(features).flatten(0, 1), text[1:].flatten()).backward()
        optimizer.step()

    return step


CASES = {
    f"{kind.__name__} {layers}×{hidden}, {steps} steps, batch {batch}": partial(
        training_step, kind, layers, hidden, steps, batch
    )
    for kind, layers, hidden, steps, batch in [
        (nn.LSTM, 1, 64, 50, 16),
        (nn.LSTM, 2, 256, 64, 32),
        (nn.LSTM, 2, 650, 35, 20),
        (nn.GRU, 2, 256, 64, 32),
    ]
}
