"""Checkpoints call andon's classes and functions by PyTorch's names, so that both read them."""

from __future__ import annotations

from typing import Any

import andon
from andon import storage

# Where PyTorch defines something in another module than andon does.
_TORCH_MODULE_OF = {
    **{cls.__name__: "torch" for cls in storage._CLASS_OF_DTYPE.values()},
    "_rebuild_from_type_v2": "torch._tensor",
    "_get_layout": "torch.serialization",
}

# And the reverse, for PyTorch's private homes of public things.
_ANDON_MODULE_OF = {
    "torch._tensor._rebuild_from_type_v2": "andon._utils",
    "torch._C._VariableFunctionsClass": "andon._pickle_names",
    "torch._utils.torch": "andon._pickle_names",
    "torch.torch_version": "andon._pickle_names",
    "torch._C.Generator": "andon",
    "torch._C._nn": "andon.nn.functional",
}

# PyTorch pickles `torch.relu` and `torch.channels_last` as attributes of these.
_VariableFunctionsClass = torch = andon
# The type of `torch.__version__`, which checkpoints often record.
TorchVersion = str


def _is_within(package: str, module: str) -> bool:
    return module.partition(".")[0] == package


def module_in_file(module: str, name: str) -> str:
    """The module under which a checkpoint lists `name` from `module`."""
    if not _is_within("andon", module):
        return module
    if module == "andon._C._ops":
        op = getattr(andon._C._ops, name)
        public = [home for home in (andon, andon.nn.functional) if vars(home).get(name) is op]
        module = public[0].__name__ if public else module
    return _TORCH_MODULE_OF.get(name) or "torch" + module.removeprefix("andon")


def name_in_file(obj: Any) -> str:
    """The dotted name under which a checkpoint lists a class or a function."""
    return f"{module_in_file(obj.__module__, obj.__qualname__)}.{obj.__qualname__}"


def module_here(module: str, name: str) -> str:
    """The module that has what a checkpoint lists as `name` from `module`."""
    if not _is_within("torch", module):
        return module
    moved = _ANDON_MODULE_OF.get(f"{module}.{name}") or _ANDON_MODULE_OF.get(module)
    return moved or "andon" + module.removeprefix("torch")
