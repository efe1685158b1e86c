"""GPT-2, with a key-value cache. Attribute names are those of the published weights."""

import json
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

DISTILGPT2 = "distilbert/distilgpt2"


class Cache:
    """One layer's keys and values for the tokens so far, in memory that is allocated once."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.length = 0

    def extend(self, keys: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Takes the new tokens' (batch, heads, tokens, width), and returns all tokens'."""
        batch, heads, count, width = keys.shape
        start, end = self.length, self.length + count
        if end > self.capacity:
            raise ValueError(f"the cache has room for {self.capacity} tokens, got {end}")
        if start == 0:
            self.keys, self.values = keys.new_empty(2, batch, heads, self.capacity, width)
        self.keys[:, :, start:end] = keys
        self.values[:, :, start:end] = values
        self.length = end
        return self.keys[:, :, :end], self.values[:, :, :end]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)

    def forward(self, x: torch.Tensor, cache: Cache | None) -> torch.Tensor:
        batch, count, width = x.shape
        projected = self.c_attn(x).view(batch, count, 3, self.heads, -1)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        if cache is not None:
            keys, values = cache.extend(keys, values)
        past = keys.size(2) - count
        # `is_causal` assumes that there is no past, and a single new token may see all of it.
        mask = None
        if past > 0 and count > 1:
            mask = x.new_ones(count, past + count, dtype=torch.bool).tril(past)
        mixed = F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=past == 0)
        return self.c_proj(mixed.transpose(1, 2).reshape(batch, count, width))


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.c_fc = nn.Linear(width, 4 * width)
        self.c_proj = nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = FeedForward(width)

    def forward(self, x: torch.Tensor, cache: Cache | None) -> torch.Tensor:
        x = x + self.attn(self.ln_1(x), cache)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    """The defaults are distilgpt2's sizes."""

    def __init__(
        self,
        vocabulary: int = 50257,
        positions: int = 1024,
        width: int = 768,
        heads: int = 12,
        layers: int = 6,
    ) -> None:
        super().__init__()
        self.wte = nn.Embedding(vocabulary, width)
        self.wpe = nn.Embedding(positions, width)
        self.h = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.ln_f = nn.LayerNorm(width)

    def forward(
        self, tokens: torch.Tensor, caches: list[Cache] | None = None, last_only: bool = False
    ) -> torch.Tensor:
        """The logits of the token after each of `tokens`, which continue those in `caches`."""
        start = caches[0].length if caches else 0
        positions = torch.arange(start, start + tokens.size(1), device=tokens.device)
        x = self.wte(tokens) + self.wpe(positions)
        for layer, block in enumerate(self.h):
            x = block(x, caches[layer] if caches else None)
        return F.linear(self.ln_f(x[:, -1:] if last_only else x), self.wte.weight)

    @torch.no_grad()
    def generate(
        self, prompt: torch.Tensor, count: int, temperature: float = 0, top_k: int = 50
    ) -> Iterator[torch.Tensor]:
        """Yields `count` times the next token of each row. At temperature 0 it is the likeliest."""
        caches = [Cache(prompt.size(1) + count) for _ in self.h]
        tokens = prompt
        for _ in range(count):
            logits = self(tokens, caches, last_only=True)[:, 0]
            if temperature == 0:
                tokens = logits.argmax(1, keepdim=True)
            else:
                best, candidates = logits.topk(min(top_k, logits.size(1)))
                tokens = candidates.gather(1, torch.multinomial((best / temperature).softmax(1), 1))
            yield tokens[:, 0]


def find_file(source: str, name: str) -> Path:
    """`source` is a folder, or else the name of a model on the Hugging Face hub."""
    if Path(source).is_dir():
        return Path(source, name)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, name))


def load_pretrained(source: str = DISTILGPT2) -> GPT2:
    config = json.loads(find_file(source, "config.json").read_text(encoding="utf-8"))
    sizes = ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer")
    if config.get("model_type") != "gpt2":
        raise ValueError(f"expected a model of type gpt2, got {config.get('model_type')}")
    model = GPT2(*(config[size] for size in sizes))
    state = {}
    for name, tensor in torch.load(find_file(source, "model.safetensors")).items():
        # Published files also hold each layer's causal mask, and have matrices as (inputs, outputs).
        if not name.endswith((".attn.bias", ".attn.masked_bias")):
            state[name.removeprefix("transformer.")] = tensor.t() if ".c_" in name else tensor
    model.load_state_dict(state)
    return model.eval()
