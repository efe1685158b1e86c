"""Copying a `state_dict` into a tree of modules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import andon
from andon import Tensor
from andon.nn.parameter import Parameter

if TYPE_CHECKING:
    from .module import Module

EXTRA_STATE_KEY = "_extra_state"


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return (
            f"_IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


def load_tensor(module: Module, name: str, own: Tensor, key: str, given: Any, assign: bool) -> str:
    """Loads one parameter or buffer. Returns what went wrong, or an empty string."""
    if not isinstance(given, Tensor):
        return (
            f'While copying the parameter named "{key}", expected a Tensor from checkpoint '
            f"but received {type(given)}"
        )
    # Old checkpoints hold a scalar as one element.
    if own.dim() == 0 and given.shape == (1,):
        given = given[0]
    if given.shape != own.shape:
        return (
            f"size mismatch for {key}: copying a param with shape {given.shape} from checkpoint, "
            f"the shape in current model is {own.shape}."
        )
    try:
        with andon.no_grad():
            if not assign:
                own.copy_(given)
            elif not isinstance(own, Parameter):
                setattr(module, name, given)
            elif isinstance(given, Parameter):
                setattr(module, name, given.requires_grad_(own.requires_grad))
            else:
                setattr(module, name, Parameter(given, own.requires_grad))
    except RuntimeError as error:
        return f'While copying the parameter named "{key}", an exception occurred: {error}'
    return ""


def load_tree(
    root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool
) -> _IncompatibleKeys:
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"Expected state_dict to be dict-like, got {type(state_dict)}.")
    metadata = getattr(state_dict, "_metadata", None) or {}
    keys = _IncompatibleKeys([], [])
    errors: list[str] = []

    def load(module: Module, entries: dict[str, Any], prefix: str) -> None:
        local_metadata = dict(metadata.get(prefix[:-1], {}))
        if assign:
            local_metadata["assign_to_params_buffers"] = True
        module._load_from_state_dict(entries, prefix, local_metadata, True, *keys, errors)
        for name, child in module._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                load(child, {k: v for k, v in entries.items() if k.startswith(inner)}, inner)
        for hook in module._load_state_dict_post_hooks.values():
            if hook(module, keys) is not None:
                raise AssertionError(
                    "a load_state_dict post-hook must edit its argument in place and return None"
                )

    load(root, dict(state_dict), "")

    if strict:
        for kind, names in ("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys):
            if names:
                listed = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{kind} key(s) in state_dict: {listed}. ")
    if errors:
        heading = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([heading, *errors]))
    return keys
