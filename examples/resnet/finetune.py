"""Teaches a pretrained ResNet-18 new classes: Fashion-MNIST's, or those of a folder of pictures.

This is a plain PyTorch script: `python finetune.py` runs it on PyTorch, `andon run finetune.py` on
andon.
"""

import argparse
import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from images import Pictures, read_fashion_mnist, read_folder
from model import RESNET18, ResNet18, load_pretrained, save_pretrained
from torch import nn
from torch.utils.data import DataLoader
from tqdm import tqdm

LEARNING_RATE = 1e-3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--pictures", type=Path, help="a folder with a subfolder of pictures for each class")
    add(
        "--data",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="otherwise, IDX files",
    )
    add("--model", default=RESNET18, help="a name on the Hugging Face hub, or a folder")
    add("--output", type=Path, default="output/resnet", help="folder for the new model")
    add("--size", type=int, help="pixels along a side: 224, or 64 for Fashion-MNIST")
    add("--limit", type=int, default=5000, help="the most pictures to use; a fifth are held out")
    add("--epochs", type=int, default=2)
    add("--batch-size", type=int, default=32)
    add("--workers", type=int, default=1, help="processes that prepare pictures")
    add("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.size is None:
        arguments.size = 224 if arguments.pictures else 64
    if min(arguments.size, arguments.limit, arguments.epochs) < 1 or arguments.workers < 0:
        parser.error("--size, --limit and --epochs must be at least 1, and --workers at least 0")
    if arguments.batch_size < 2:
        parser.error("batch normalisation needs a --batch-size of at least 2")
    return arguments


def train(model: ResNet18, loader: DataLoader, epochs: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE)
    steps, step = epochs * len(loader), 0
    model.train()
    for epoch in range(1, epochs + 1):
        batches = tqdm(loader, f"epoch {epoch}/{epochs}")
        for pictures, labels in batches:
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
            optimizer.zero_grad()
            loss = F.cross_entropy(model(pictures), labels)
            loss.backward()
            optimizer.step()
            step += 1
            batches.set_postfix_str(f"loss {loss.item():.3f}", refresh=False)


@torch.no_grad()
def accuracy(model: ResNet18, loader: DataLoader) -> float:
    model.eval()
    hits = [model(pictures).argmax(1) == labels for pictures, labels in tqdm(loader, "testing")]
    return torch.cat(hits).float().mean().item()


def main() -> None:
    arguments = parse_arguments()
    try:
        if arguments.pictures:
            samples, classes = read_folder(arguments.pictures)
        else:
            samples, classes = read_fashion_mnist(arguments.data)
    except (OSError, EOFError, ValueError) as error:
        sys.exit(f"{error}\nPass --pictures, or install dataset-fashion-mnist.")
    count = min(len(samples), arguments.limit)
    if count < 5 or len(classes) < 2:
        sys.exit(f"expected at least 5 pictures in 2 classes, got {count} in {len(classes)}")
    try:
        model, config = load_pretrained(arguments.model)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot load {arguments.model}: {error}")

    torch.manual_seed(arguments.seed)
    model.fc = nn.Linear(model.fc.in_features, len(classes))
    config |= {"num_classes": len(classes), "label_names": classes}
    config["pretrained_cfg"]["input_size"] = [3, arguments.size, arguments.size]
    chosen = [samples[index] for index in torch.randperm(len(samples))[:count].tolist()]
    held_out, training = chosen[: count // 5], chosen[count // 5 :]
    options = {
        "batch_size": min(arguments.batch_size, len(training)),
        "num_workers": arguments.workers,
    }

    start = time.perf_counter()
    pictures = Pictures(training, config, augments=True)
    train(model, DataLoader(pictures, shuffle=True, drop_last=True, **options), arguments.epochs)
    seconds = time.perf_counter() - start
    score = accuracy(model, DataLoader(Pictures(held_out, config), **options))

    print(f"training time: {seconds:.1f} s (threads: {torch.get_num_threads()})")
    print(f"accuracy:      {score:.2%} of {len(held_out)} held-out pictures")
    if hasattr(torch, "fingerprint"):
        print(f"fingerprint:   {torch.fingerprint(model)}")
    save_pretrained(model, config, arguments.output)
    print(f"saved {arguments.output}, which classify.py takes as --model")


if __name__ == "__main__":
    main()
