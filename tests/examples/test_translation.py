import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

import andon

SCRIPT = Path(__file__).parents[2] / "examples/translation/train.py"
PYTORCH = [sys.executable, SCRIPT]
PYTHON = [sys.executable, "-m", "andon", "run", SCRIPT]
CPP = [Path(andon._C.__file__).parents[2] / "examples/translation/translation"]
BOTH = pytest.mark.parametrize("program", [PYTHON, CPP], ids=["python", "cpp"])

NOUNS = {"king": "rey", "child": "Niño", "angel": "ÁNGEL", "lion": "león", "tree": "árbol"}
ADJECTIVES = {"good": "bueno", "small": "pequeño", "holy": "santo", "“new”": "«nuevo»"}

BIBLES = {
    "engWEB2015eb": """$$$[ Module Heading ]

$$$Genesis 1:0
Introduction
$$$Genesis 1:1
<title type="psalm">A title</title><w lemma="H1">In</w> it, God<note>a <b>note</b></note>made
<l/>light.
$$$Tobit 1:1
Only in English.
$$$Genesis 1:2
<title/>God’s <w>light</w><note n="1">one</note> is<note n="2">two</note>—good
""",
    "spaRV1909eb": """$$$Genesis 1:0
Introducción
$$$Genesis 1:2
¿La luz ES buena?
$$$Genesis 1:1
<w>ÉL</w> hizo\xa0la luz.
""",
}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Lists of things, whose adjectives change places. The last batch is a short one."""
    rng, lines = random.Random(0), []
    for _ in range(350):
        things = [
            (rng.choice(list(ADJECTIVES)), rng.choice(list(NOUNS)))
            for _ in range(rng.randint(1, 3))
        ]
        english = " and ".join(f"the {adjective} {noun}" for adjective, noun in things)
        spanish = " y ".join(
            f"el {NOUNS[noun]} {ADJECTIVES[adjective]}" for adjective, noun in things
        )
        lines.append(f"{english}!\t¡{spanish}!\tsource\r\n")
    path = tmp_path_factory.mktemp("data") / "pairs.tsv"
    path.write_text("".join([*lines, "\n", "too " * 40 + "\tlargo\n"]), encoding="utf-8")
    return path


def run(program, output, *flags, path=os.environ["PATH"]):
    command = [*program, "--output", output, "--width", "32", "--threads", "1", *flags]
    environment = os.environ | {"PATH": str(path), "PYTHONUTF8": "1"}
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)


def report(program, output, *flags, **options):
    """All that a run prints and writes, but for the time that it took."""
    result = run(program, output, *flags, **options)
    assert result.returncode == 0, result.stderr
    found = {file.stem: file.read_text("utf-8").split() for file in output.glob("*.txt")}
    for label, text in re.findall(r"^([a-zE ]+): +(.*)", result.stdout, re.MULTILINE):
        found.setdefault(label, []).append(text)
    del found["training time"]
    return found


@pytest.mark.parametrize("dropout", ["0", "0.2"])
def test_both_languages_end_in_the_same_bits(pairs, tmp_path, dropout):
    flags = ["--pairs", pairs, "--steps", "15", "--dropout", dropout, "--seed", "5"]
    python = report(PYTHON, tmp_path / "python", *flags)
    cpp = report(CPP, tmp_path / "cpp", *flags, "--threads", "3")
    assert python == cpp
    assert python["training pairs"] == ["346"] and len(python["losses"]) == 15
    assert {"niño", "ángel", "«", "¡"} <= set(python["spanish"])
    for language in ("python", "cpp"):
        state = andon.load(tmp_path / language / "translation.pt")
        assert [andon.fingerprint(state)] == python["fingerprint"]


def test_loss_follows_pytorch_for_100_steps(torch, pairs, tmp_path):
    flags = ["--pairs", pairs, "--steps", "100", "--dropout", "0"]
    actual, expected = (
        list(map(float, report(program, tmp_path, *flags)["losses"]))
        for program in (PYTHON, PYTORCH)
    )
    assert len(actual) == 100 and actual[-1] < actual[0] / 2
    assert actual == pytest.approx(expected, rel=0.01)


@BOTH
def test_verses_are_aligned_and_freed_of_markup(program, tmp_path):
    for module, text in BIBLES.items():
        (tmp_path / module).write_text(text, encoding="utf-8")
    exporter = tmp_path / "mod2imp"
    exporter.write_text(f'#!/bin/sh\nexec /bin/cat "{tmp_path}/$1"\n')
    exporter.chmod(0o755)
    found = report(program, tmp_path / "output", "--steps", "1", path=tmp_path)
    assert found["English"] == ["in it , god made light ."]
    assert found["reference"] == ["él hizo la luz ."]
    assert " ".join(found["english"][4:]) == "god ’ s light is — good"
    assert " ".join(found["spanish"][4:]) == "¿ la luz es buena ?"


@BOTH
def test_bad_data_is_explained(program, tmp_path):
    (tmp_path / "spaces.tsv").write_text("yes\tsí\nno no\n", encoding="utf-8")
    (tmp_path / "empty.tsv").touch()
    for flags, message in [
        ([], "Install libsword-utils, sword-text-web and sword-text-sparv"),
        (["--pairs", tmp_path / "absent.tsv"], "cannot read"),
        (["--pairs", tmp_path / "spaces.tsv"], "line 2: expected English, a tab and Spanish"),
        (["--pairs", tmp_path / "empty.tsv"], "at least 2 pairs"),
    ]:
        result = run(program, tmp_path, *flags, path=tmp_path)
        assert result.returncode == 1 and message in result.stderr
