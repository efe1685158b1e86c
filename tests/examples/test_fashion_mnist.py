import gzip
import random
import re
import struct
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import andon

SCRIPT = Path(__file__).parents[2] / "examples/fashion_mnist/train.py"
PYTHON = [sys.executable, "-m", "andon", "run", SCRIPT]
CPP = [Path(andon._C.__file__).parents[2] / "examples/fashion_mnist/fashion_mnist"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Noise with a bright band, whose place gives the class. The last batch is a short one."""
    folder, rng = tmp_path_factory.mktemp("data"), random.Random(0)
    for split, count in (("train", 150), ("t10k", 20)):
        labels = bytes(rng.randrange(10) for _ in range(count))
        images = b"".join(
            rng.randbytes(56 * label) + b"\xff" * 56 + rng.randbytes(728 - 56 * label)
            for label in labels
        )
        for name, content in (
            ("images-idx3", struct.pack(">4I", 0x803, count, 28, 28) + images),
            ("labels-idx1", struct.pack(">2I", 0x801, count) + labels),
        ):
            (folder / f"{split}-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    return folder


def run(program, data, output, *flags):
    command = [*program, "--data", data, "--output", output, *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def report(*arguments):
    result = run(*arguments)
    assert result.returncode == 0, result.stderr
    return dict(re.findall(r"(test accuracy|fingerprint): +(\S+)", result.stdout))


def test_both_languages_end_in_the_same_bits(data, tmp_path):
    python = report(PYTHON, data, tmp_path / "python", "--seed", "5", "--threads", "1")
    cpp = report(CPP, data, tmp_path / "cpp", "--seed", "5", "--threads", "3")
    assert python == cpp
    for language in ("python", "cpp"):
        state = andon.load(tmp_path / language / "fashion_mnist.pt")
        assert andon.fingerprint(state) == python["fingerprint"]
        assert state["norm1.num_batches_tracked"] == 4
    assert (tmp_path / "python/fashion_mnist.png").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse(tmp_path / "cpp/fashion_mnist.svg").getroot().tag.endswith("svg")
    assert report(CPP, data, tmp_path, "--seed", "6")["fingerprint"] != cpp["fingerprint"]


@pytest.mark.parametrize("program", [PYTHON, CPP], ids=["python", "cpp"])
def test_missing_data_names_the_remedy(program, tmp_path):
    result = run(program, tmp_path, tmp_path)
    assert result.returncode == 1
    assert "Install dataset-fashion-mnist" in result.stderr
