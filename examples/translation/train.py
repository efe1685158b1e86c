"""Trains a Transformer to translate English into Spanish, on the aligned verses of two Bibles.

This is a plain PyTorch script: `python train.py` runs it on PyTorch, `andon run train.py` on andon.
"""

import argparse
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from corpus import PAD, Vocabulary, read_pairs
from model import HEADS, Translator
from torch.nn.utils import clip_grad_norm_
from tqdm import tqdm

BATCH_SIZE = 32
LEARNING_RATE = 2e-3
WARM_UP_STEPS = 100
SAMPLES = 5


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--pairs", type=Path, help="lines of English, a tab and Spanish, instead of the verses")
    add("--output", type=Path, default="output", help="folder for the checkpoint and the losses")
    add("--steps", type=positive, default=3000, help=f"batches of {BATCH_SIZE} pairs to train on")
    add("--width", type=positive, default=128, help=f"of the model; a multiple of {HEADS}")
    add("--layers", type=positive, default=2, help="in the encoder, and in the decoder")
    add("--dropout", type=float, default=0.1, help="with 0, both libraries take the same path")
    add("--seed", type=int, default=0, help="for the first weights, the order and dropout")
    add("--threads", type=positive, help="by default, one for each core")
    arguments = parser.parse_args()
    if arguments.width % HEADS != 0 or not 0 <= arguments.dropout <= 1:
        parser.error(f"--width must be a multiple of {HEADS}, and --dropout in [0, 1]")
    return arguments


def trimmed(sentences: torch.Tensor) -> torch.Tensor:
    """Without the columns that hold only padding."""
    return sentences[:, : int((sentences != PAD).sum(1).max())]


def loss_of(model: Translator, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    source, target = trimmed(source), trimmed(target)
    scores = model(source, target[:, :-1])
    return F.cross_entropy(scores.flatten(0, 1), target[:, 1:].flatten(), ignore_index=PAD)


def train(model: Translator, source: torch.Tensor, target: torch.Tensor, steps: int) -> list[float]:
    """Returns the loss at each step."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE)
    losses: list[float] = []
    batches: list[torch.Tensor] = []
    progress = tqdm(range(steps), "training")
    for step in progress:
        batches = batches or list(torch.randperm(len(source)).split(BATCH_SIZE))
        batch = batches.pop()
        rise, fall = (step + 1) / WARM_UP_STEPS, 1 - step / steps
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(rise, fall)
        optimizer.zero_grad()
        loss = loss_of(model, source[batch], target[batch])
        loss.backward()
        clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
        progress.set_postfix_str(f"loss {losses[-1]:.3f}", refresh=False)
    return losses


def write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main() -> None:
    arguments = parse_arguments()
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    training, test = read_pairs(arguments.pairs)
    english = Vocabulary([pair[0] for pair in training])
    spanish = Vocabulary([pair[1] for pair in training])
    source, test_source = (english.encode([pair[0] for pair in s]) for s in (training, test))
    target, test_target = (spanish.encode([pair[1] for pair in s]) for s in (training, test))
    output = arguments.output
    output.mkdir(parents=True, exist_ok=True)
    print(f"training pairs: {len(training)}")

    torch.manual_seed(arguments.seed)
    sizes = (len(english.words), len(spanish.words), arguments.width, arguments.layers)
    model = Translator(*sizes, arguments.dropout)
    start = time.perf_counter()
    losses = train(model, source, target, arguments.steps)
    seconds = time.perf_counter() - start
    torch.save(model.state_dict(), output / "translation.pt")
    write_lines(output / "english.txt", english.words)
    write_lines(output / "spanish.txt", spanish.words)
    write_lines(output / "losses.txt", [f"{loss:.6f}" for loss in losses])

    model.eval()
    with torch.no_grad():
        batches = zip(test_source.split(BATCH_SIZE), test_target.split(BATCH_SIZE), strict=True)
        test_losses = torch.stack([loss_of(model, *batch) for batch in batches])
    print(f"training time:  {seconds:.1f} s (threads: {torch.get_num_threads()})")
    print(f"test loss:      {test_losses.mean().item():.3f}")
    if hasattr(torch, "fingerprint"):
        print(f"fingerprint:    {torch.fingerprint(model)}")
    for i in range(0, len(test), -(-len(test) // SAMPLES)):
        print("\nEnglish:  ", *test[i][0])
        print("reference:", *test[i][1])
        print("model:    ", *(spanish.words[word] for word in model.translate(test_source[i])))
    print(f"\nsaved translation.pt, the two vocabularies and the losses in {output}")


if __name__ == "__main__":
    main()
