"""Continues a text with distilgpt2.

This is a plain PyTorch script: `python generate.py` runs it on PyTorch, `andon run generate.py` on
andon.
"""

import argparse
import sys
import time

import torch
from model import DISTILGPT2, find_file, load_pretrained
from tokenizers import Tokenizer
from tqdm import tqdm


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prompt", nargs="?", default="The lighthouse keeper opened the door and saw")
    add("--model", default=DISTILGPT2, help="a name on the Hugging Face hub, or a folder")
    add("--tokens", type=int, default=50, help="the most tokens to add")
    add("--temperature", type=float, default=0.8, help="0 always takes the likeliest token")
    add("--top-k", type=int, default=50, help="draw among only this many likeliest tokens")
    add("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if min(arguments.tokens, arguments.top_k) < 1 or not arguments.temperature >= 0:
        parser.error("--tokens and --top-k must be at least 1, and --temperature at least 0")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    try:
        model = load_pretrained(arguments.model)
        tokenizer_file = find_file(arguments.model, "tokenizer.json")
        tokenizer = Tokenizer.from_str(tokenizer_file.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        sys.exit(
            f"cannot load {arguments.model}: {error}\n"
            "--model takes a folder with config.json, model.safetensors and tokenizer.json."
        )

    # Since release 1.0 of tokenizers, it is the compiled form that encodes and decodes.
    if hasattr(tokenizer, "compile"):
        tokenizer = tokenizer.compile()
    end_of_text = tokenizer.encode("<|endoftext|>").ids[0]
    prompt = tokenizer.encode(arguments.prompt).ids or [end_of_text]
    if len(prompt) + arguments.tokens > model.wpe.num_embeddings:
        sys.exit(
            f"the model reads at most {model.wpe.num_embeddings} tokens, "
            f"got {len(prompt)} in the prompt and {arguments.tokens} to add"
        )

    torch.manual_seed(arguments.seed)
    steps = model.generate(
        torch.tensor([prompt]), arguments.tokens, arguments.temperature, arguments.top_k
    )
    added = []
    start = time.perf_counter()
    for token in tqdm(steps, "generating", arguments.tokens, unit="token"):
        added.append(token.item())
        if added[-1] == end_of_text:
            break
    rate = len(added) / (time.perf_counter() - start)
    print(tokenizer.decode(prompt + added))
    print(f"{rate:.1f} tokens a second (threads: {torch.get_num_threads()})", file=sys.stderr)


if __name__ == "__main__":
    main()
