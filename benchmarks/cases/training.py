import runpy
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

TITLE = "A training step, at a batch size of 128"
MEMORY = True
DEMO_MODEL = Path(__file__).parents[2] / "examples/fashion_mnist/model.py"


def training_step(model, sample_shape):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    inputs = torch.rand(128, *sample_shape)

    def step():
        # New labels, lest the model learn the batch by heart and its gradients become denormal.
        labels = torch.randint(10, (128,))
        optimizer.zero_grad()
        F.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    return step


def mlp():
    layers = [nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10)]
    return training_step(nn.Sequential(*layers), (784,))


def demo_network():
    return training_step(runpy.run_path(str(DEMO_MODEL))["Net"](), (1, 28, 28))


CASES = {"MLP 784-512-256-10, AdamW": mlp, "The demo's network, AdamW": demo_network}
