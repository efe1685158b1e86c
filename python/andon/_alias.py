"""Makes `torch` a name for andon."""

from __future__ import annotations

import os
import sys

from ._site import _andon_torch_finder


def alias_torch_in_children() -> None:
    """Makes `torch` mean andon in the Python processes that this one starts from now on."""
    site = os.path.dirname(os.path.abspath(_andon_torch_finder.__file__))
    entries = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join([site, *(e for e in entries if e != site)])


def alias_torch() -> None:
    """Makes `import torch` give andon, here and in child processes. Call it before that import."""
    loaded = sys.modules.get("torch")
    if loaded is not None and loaded is not sys.modules["andon"]:
        raise RuntimeError(
            "alias_torch: PyTorch is already imported; restart Python and call alias_torch() first"
        )
    _andon_torch_finder.install()
    alias_torch_in_children()
    __import__("torch")
