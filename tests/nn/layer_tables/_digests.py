"""Prints a hash of each case's results. A process keeps the instruction set that it starts with."""

import zlib

import andon

from . import all_cases, exercise


def digests():
    for entry in all_cases():
        _, found = exercise(andon, *entry.values)
        crc = zlib.crc32(b"".join(value.tobytes() for value in found.values()))
        yield f"{entry.id} {crc:08x}"


if __name__ == "__main__":
    print(*digests(), sep="\n")
