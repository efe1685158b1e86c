"""Gives the likeliest classes of pictures, by ResNet-18.

This is a plain PyTorch script: `python classify.py` runs it on PyTorch, `andon run classify.py` on
andon.
"""

import argparse
import sys
from pathlib import Path

import torch
from images import Pictures
from model import RESNET18, load_pretrained
from torch.utils.data import DataLoader
from tqdm import tqdm


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pictures", type=Path, nargs="+")
    add("--model", default=RESNET18, help="a name on the Hugging Face hub, or a folder")
    add("--labels", type=Path, help="a text file with the name of one class on each line")
    return parser.parse_args()


@torch.no_grad()
def classify(arguments: argparse.Namespace) -> None:
    model, config = load_pretrained(arguments.model)
    count = config["num_classes"]
    names = config.get("label_names") or [f"class {number}" for number in range(count)]
    if arguments.labels:
        names = arguments.labels.read_text(encoding="utf-8").splitlines()
        if len(names) != count:
            raise ValueError(f"expected {count} lines in {arguments.labels}, got {len(names)}")

    loader = DataLoader(Pictures([(path, 0) for path in arguments.pictures], config), batch_size=16)
    scores = torch.cat([model(batch) for batch, _ in tqdm(loader, "classifying", unit="batch")])
    chances, classes = scores.softmax(1).topk(min(5, count))
    for path, row, numbers in zip(arguments.pictures, chances, classes, strict=True):
        print(path)
        for chance, number in zip(row.tolist(), numbers.tolist(), strict=True):
            print(f"  {chance:6.1%}  {names[number]}")


if __name__ == "__main__":
    try:
        classify(parse_arguments())
    except (OSError, ValueError) as error:
        sys.exit(f"cannot classify: {error}")
