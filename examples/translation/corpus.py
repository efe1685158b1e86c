"""Reads pairs of sentences, and turns them into numbers. corpus.h does exactly the same."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import torch

PAD, START, END, UNKNOWN = range(4)
#: The most words in a sentence. Longer ones are left out.
MAX_WORDS = 30
VOCABULARY_SIZE = 6000

Sentence = list[str]
Pair = tuple[Sentence, Sentence]

# Notes and titles are not part of a verse; of the other elements only the tags go.
MARKUP = re.compile(r"<(note|title)[ >].*?</\1>|<[^>]*>")
# A run of letters and digits, or one mark of punctuation.
WORD = re.compile("[0-9a-z\xc0-\u1fff\u2070-\U0010ffff]+|[^\x00- \xa0]")
LOWER_CASE = {ord(c): c.lower() for c in map(chr, range(256)) if c.isupper()}


def words_of(text: str) -> Sentence:
    return WORD.findall(text.translate(LOWER_CASE))


def read_bible(module: str) -> dict[str, str]:
    """The text of each verse, by its reference."""
    try:
        export = subprocess.run(["mod2imp", module], capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        sys.exit(
            f"cannot run mod2imp {module}\n"
            "Install libsword-utils, sword-text-web and sword-text-sparv, or pass --pairs."
        )
    verses: dict[str, str] = {}
    reference = ""
    for line in export.decode().split("\n"):
        if line.startswith("$$$"):
            reference = line
        elif not reference.endswith(":0"):  # Verse 0 is an introduction.
            verses[reference] = verses.get(reference, "") + " " + MARKUP.sub(" ", line)
    return verses


def read_verses() -> list[tuple[str, str]]:
    english, spanish = read_bible("engWEB2015eb"), read_bible("spaRV1909eb")
    return [(text, spanish.get(reference, "")) for reference, text in english.items()]


def read_table(path: Path) -> list[tuple[str, str]]:
    """Each line has the English, a tab and the Spanish. Further columns are ignored."""
    try:
        lines = path.read_bytes().decode().split("\n")
    except (OSError, UnicodeError) as error:
        sys.exit(f"cannot read {path}: {error}")
    rows = []
    for number, line in enumerate(lines, 1):
        if "\t" in line:
            english, spanish, *_ = line.split("\t")
            rows.append((english, spanish))
        elif words_of(line):
            sys.exit(f"{path}, line {number}: expected English, a tab and Spanish")
    return rows


def read_pairs(table: Path | None) -> tuple[list[Pair], list[Pair]]:
    """The pairs to train on, and one in a hundred to test on."""
    rows = read_table(table) if table else read_verses()
    pairs = [(words_of(english), words_of(spanish)) for english, spanish in rows]
    pairs = [pair for pair in pairs if all(0 < len(side) <= MAX_WORDS for side in pair)]
    if len(pairs) < 2:
        sys.exit(f"needs at least 2 pairs of 1 to {MAX_WORDS} words, got {len(pairs)}")
    return [pair for i, pair in enumerate(pairs) if i % 100 != 0], pairs[::100]


class Vocabulary:
    """Numbers the commonest words. Equally common ones keep the order in which they appear."""

    def __init__(self, sentences: list[Sentence]) -> None:
        counts = Counter(word for sentence in sentences for word in sentence)
        self.words = ["<pad>", "<start>", "<end>", "<unknown>"]
        self.words += [word for word, _ in counts.most_common(VOCABULARY_SIZE - len(self.words))]
        self.numbers = {word: number for number, word in enumerate(self.words)}

    def encode(self, sentences: list[Sentence]) -> torch.Tensor:
        """A row for each: START, the words, END, and PAD up to the longest possible length."""
        rows = [[START, *(self.numbers.get(word, UNKNOWN) for word in s), END] for s in sentences]
        return torch.tensor([row + [PAD] * (MAX_WORDS + 2 - len(row)) for row in rows])
