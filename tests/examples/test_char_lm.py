import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "examples/char_lm/train.py"
ANDON = [sys.executable, "-m", "andon", "run", SCRIPT]
WORDS = ["apple", "birch", "cedar", "dōgwood"]
SMALL = [
    "--steps",
    "150",
    "--batch",
    "8",
    "--window",
    "16",
    "--hidden",
    "32",
    "--length",
    "60",
    "--temperature",
    "0",
]


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """Lines of one word each, so that only a line's first letter cannot be predicted."""
    path = tmp_path_factory.mktemp("text") / "words.txt"
    path.write_text("\n".join(random.Random(0).choices(WORDS, k=1000)), encoding="utf-8")
    return path


def run(program, *flags):
    command = [*program, *SMALL, "--threads", "1", *flags]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def train(program, text, output):
    """The printed figures, and the sample."""
    result = run(program, "--text", text, "--output", output)
    assert result.returncode == 0, result.stderr
    report, _, sample = result.stdout.partition("\n\n")
    return [float(x) for x in re.findall(r"(?:last loss|held-out text): +(\S+)", report)], sample


@pytest.fixture(scope="module")
def trained(text):
    return train(ANDON, text, text.parent)


def test_learns_the_words_and_writes_them_again_from_its_checkpoint(text, trained):
    (_, bits), sample = trained
    assert bits < 1, "a blind guess takes 4"
    lines = sample.split()[:-1]
    assert len(lines) > 5 and set(lines) <= set(WORDS)
    assert run(ANDON, "--load", text.parent / "char_lm.pt").stdout == sample


@pytest.mark.usefixtures("torch")
def test_loss_follows_pytorch(text, trained, tmp_path):
    figures, _ = train([sys.executable, SCRIPT], text, tmp_path)
    assert len(figures) == 2 and trained[0] == pytest.approx(figures, rel=0.01)


@pytest.mark.usefixtures("trained")
def test_bad_input_is_explained(text, tmp_path):
    (tmp_path / "short.txt").write_text("abc")
    for flags, message in [
        (["--text", tmp_path / "absent.txt"], "cannot read the text"),
        (["--text", tmp_path / "short.txt"], "needs 32 characters, got 3"),
        (["--load", text], "is not a checkpoint"),
        (["--load", text.parent / "char_lm.pt", "--prompt", "Z"], "not trained on"),
    ]:
        result = run(ANDON, "--output", tmp_path, *flags)
        assert result.returncode == 1 and message in result.stderr, result.stderr
