"""What loading with `weights_only` may build, beyond numbers, strings, lists, tuples and dicts.

No callable from a file is called as it stands, unless the user has vouched for it: even `bytearray`
or `set` would take any amount of memory or time if a file could choose its arguments.
"""

from __future__ import annotations

import codecs
import pickle
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import Any

import andon
from andon import _C, _utils, storage
from andon._pickle_names import name_in_file

# The user's additions, by their names in files.
vouched: dict[str, Any] = {}


def _get_layout(name: str) -> Any:
    if name != "torch.strided":
        raise NotImplementedError(f"load: andon has only the strided layout, got {name}")
    return andon.strided


def _are(values: Any, *types: type) -> bool:
    return all(isinstance(value, types) for value in values)


def _is_mapping(*arguments: Any) -> bool:
    # Python 2 wrote a list of pairs.
    return all(isinstance(a, dict) or (_are([a], list) and _are(a, list, tuple)) for a in arguments)


def _checks_itself(*arguments: Any) -> bool:
    return True


# Each callable by its name in files, with the test that its arguments must pass.
_CALLABLES: dict[str, tuple[Callable[..., Any], Callable[..., bool]]] = {
    "_codecs.encode": (codecs.encode, lambda text, code: _are([text], str) and code == "latin1"),
    "builtins.bytearray": (bytearray, lambda *data: _are(data, bytes)),
    "builtins.bytes": (bytes, lambda: True),
    "builtins.complex": (complex, lambda *parts: _are(parts, float)),
    "builtins.set": (set, lambda *items: _are(items, list, tuple)),
    "collections.Counter": (Counter, lambda *counts: _are(counts, dict)),
    "collections.OrderedDict": (OrderedDict, _is_mapping),
    "torch.Size": (andon.Size, lambda sizes: _are([sizes], tuple, list) and _are(sizes, int)),
    "torch.device": (andon.device, lambda *parts: _are(parts, str, int)),
    "torch.serialization._get_layout": (_get_layout, lambda name: _are([name], str)),
    **{
        name_in_file(function): (function, _checks_itself)
        for name, function in vars(_utils).items()
        if name.startswith("_rebuild_")
    },
}
_ARGUMENT_TESTS = {id(function): test for function, test in _CALLABLES.values()}

_GLOBALS: dict[str, Any] = {
    **{name: function for name, (function, _) in _CALLABLES.items()},
    **{name_in_file(cls): cls for cls in storage._CLASS_OF_DTYPE.values()},
    **{str(dtype): dtype for dtype in vars(andon).values() if isinstance(dtype, andon.dtype)},
    "torch.Tensor": andon.Tensor,
    "torch.nn.parameter.Parameter": andon.nn.Parameter,
    "torch.storage.UntypedStorage": storage.UntypedStorage,
}


def is_allowed(name: str) -> bool:
    return name in _GLOBALS or name in vouched


def _refusal(what: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        f"load: weights_only builds only tensors and plain containers, but the checkpoint {what}."
        " If you trust its author, allow that with serialization.add_safe_globals, or pass"
        " weights_only=False, which lets the file run any code"
    )


def _is_vouched(obj: object) -> bool:
    return any(obj is allowed for allowed in vouched.values())


def _label(obj: object) -> str:
    return getattr(obj, "__name__", None) or f"a {type(obj).__name__}"


class Unpickler:
    """The policy for `_C._unpickle`, which parses, and bounds depth and work."""

    def __init__(
        self,
        persistent_load: Callable[[Any], Any],
        *,
        encoding: str = "utf-8",
        errors: str = "strict",
    ) -> None:
        self.persistent_load = persistent_load
        self._encoding = encoding
        self._errors = errors

    def load(self, data: bytes) -> Any:
        try:
            return _C._unpickle(data, self)
        except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
            raise pickle.UnpicklingError(f"load: the pickle is damaged: {error}") from error

    def decode(self, text: bytes) -> str | bytes:
        """A string written by Python 2."""
        return text if self._encoding == "bytes" else text.decode(self._encoding, self._errors)

    def find_global(self, name: str) -> Any:
        if is_allowed(name):
            return _GLOBALS[name] if name in _GLOBALS else vouched[name]
        module, _, last = name.rpartition(".")
        if module == "torch._utils" or (module == "torch" and not hasattr(andon, last)):
            raise pickle.UnpicklingError(f"load: the checkpoint needs {name!r}, which andon lacks")
        raise _refusal(f"asks for {name!r}")

    def call(self, function: Any, arguments: Any) -> Any:
        if not isinstance(arguments, tuple):
            raise TypeError(f"arguments must be a tuple, got {type(arguments).__name__}")
        if function is _utils._rebuild_from_type_v2:
            # It calls its first argument, which must pass the same checks.
            rebuild, cls, inner, state = arguments
            return function(self.call, cls, (rebuild, inner), state)
        test = _ARGUMENT_TESTS.get(id(function))
        if not (test(*arguments) if test else _is_vouched(function)):
            types = ", ".join(type(argument).__name__ for argument in arguments[:10])
            raise _refusal(f"calls {_label(function)}({types})")
        return function(*arguments)

    def new(self, cls: Any, arguments: Any, keywords: Any = None) -> Any:
        if not _is_vouched(cls):
            raise _refusal(f"makes an instance of {_label(cls)}")
        if not isinstance(arguments, tuple):
            raise TypeError(f"arguments must be a tuple, got {type(arguments).__name__}")
        return cls.__new__(cls, *arguments, **(keywords or {}))

    def set_state(self, obj: Any, state: Any) -> None:
        # A state dict carries `_metadata`, but must not have its methods replaced.
        harmless = (
            type(obj) is OrderedDict
            and isinstance(state, dict)
            and not any(hasattr(OrderedDict, name) for name in state)
        )
        if not (harmless or _is_vouched(type(obj))):
            raise _refusal(f"sets attributes of {_label(obj)}")
        _utils._set_state(obj, state)
