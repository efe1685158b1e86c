import runpy
from pathlib import Path

import torch

TITLE = "distilgpt2 with a key-value cache: 50 greedy tokens after a prompt of 16"
GPT2_MODEL = Path(__file__).parents[2] / "examples/gpt2/model.py"


def generation(batch):
    # The time does not depend on the weights' values, so nothing is downloaded.
    model = runpy.run_path(str(GPT2_MODEL))["GPT2"]().eval()
    prompt = torch.randint(model.wte.num_embeddings, (batch, 16))
    return lambda: list(model.generate(prompt, 50))


CASES = {
    "distilgpt2, 50 tokens": lambda: generation(1),
    "distilgpt2, 50 tokens for each of 8 prompts": lambda: generation(8),
}
