"""The `andon` command."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

import andon

from ._alias import alias_torch_in_children

USAGE = """\
usage: andon run script.py [argument ...]   run a PyTorch script, with `torch` meaning andon
       andon run -m module [argument ...]   the same for a module
       andon info                           show the version, instruction set and threads
       andon --version"""
HELP_FLAGS = ("-h", "--help")


def fail(message: str) -> NoReturn:
    print(f"andon: {message}\n{USAGE}", file=sys.stderr)
    sys.exit(2)


def python_arguments(arguments: list[str]) -> list[str]:
    """What follows `andon run`, as arguments for Python. All after the script is the script's."""
    as_module = arguments[:1] in (["-m"], ["--module"])
    rest = arguments[1:] if as_module else arguments
    if rest[:1] == ["--"]:
        rest = rest[1:]
    elif rest and rest[0].startswith("-") and rest[0] != "-":
        flag = rest[0].partition("=")[0]
        fail(f"run starts a single process and takes no launcher flags, got {flag}")
    if not rest:
        fail(f"run needs a {'module' if as_module else 'script'}")
    return ["-m" if as_module else "--", *rest]


def run(arguments: list[str]) -> NoReturn:
    command = [sys.executable, *python_arguments(arguments)]
    launcher_settings = sorted(name for name in os.environ if name.startswith("PET_"))
    if launcher_settings:
        fail(
            "run starts a single process, but the environment configures a launcher: unset "
            + ", ".join(launcher_settings)
        )
    alias_torch_in_children()
    # Becoming Python, not emulating it, gives its exit status, tracebacks, signals and terminal.
    os.execv(sys.executable, command)


def info() -> None:
    cap = os.environ.get("ANDON_CPU_ISA")
    facts = {
        "version": andon.version.andon,
        "instruction set": andon._C.cpu_isa() + (f" (ANDON_CPU_ISA={cap})" if cap else ""),
        "threads": andon.get_num_threads(),
        "back ends": "cpu",
        "Python": sys.version.split()[0],
        "package": os.path.dirname(andon.__file__),
    }
    for name, value in facts.items():
        print(f"{name + ':':17}{value}")


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    if command in HELP_FLAGS or (command in ("run", "info") and set(arguments[:1]) & {*HELP_FLAGS}):
        print(USAGE)
    elif command == "run":
        run(arguments)
    elif command not in ("info", "--version"):
        fail(f"unknown command '{command}'" if command else "expected a command")
    elif arguments:
        fail(f"{command} takes no arguments, got {' '.join(arguments)}")
    elif command == "info":
        info()
    else:
        print(f"andon {andon.version.andon}")
