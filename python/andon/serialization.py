"""Checkpoints in PyTorch's format."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeAlias

import andon
from andon import _C, Tensor, _weights_only
from andon._pickle_names import module_here, module_in_file, name_in_file
from andon._weights_only import _get_layout as _get_layout
from andon.storage import _CLASS_OF_DTYPE, TypedStorage, UntypedStorage, _StorageBase

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "safe_globals",
    "save",
]

DEFAULT_PROTOCOL = 2

FileLike: TypeAlias = "str | bytes | os.PathLike[Any] | IO[bytes]"
MapLocation: TypeAlias = (
    "Callable[[UntypedStorage, str], Any] | andon.device | str | dict[str, str] | None"
)


def save(
    obj: object,
    f: FileLike,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
) -> None:
    """Writes `obj` to a path or a binary file, in the format that `torch.load` reads.

    A path is replaced atomically: after any failure it holds the old contents or the new. Tensors
    that share memory still do when loaded, and a view is saved with all of the memory under it.
    """
    file = _path_or_file("save", f, "write")
    if pickle_protocol in (0, 1):
        raise ValueError(f"save: pickle_protocol must be at least 2, got {pickle_protocol}")
    legacy = not _use_new_zipfile_serialization
    saver = _StorageSaver(legacy)

    class Pickler(pickle_module.Pickler):
        def persistent_id(self, obj: object) -> tuple[Any, ...] | None:
            return saver.add(obj) if isinstance(obj, _StorageBase) else None

    buffer = io.BytesIO()
    Pickler(buffer, protocol=pickle_protocol).dump(obj)
    data = _C._rename_globals(buffer.getvalue(), _global_in_file)
    try:
        _C._write_checkpoint(file, data, saver.storages, legacy, not _disable_byteorder_record)
    except OSError as error:
        if not isinstance(file, bytes):
            raise
        raise _also_runtime_error(*error.args) from None
    if hasattr(file, "flush"):
        file.flush()


def load(
    f: FileLike,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Reads what `save` or `torch.save` wrote, from a path or a seekable binary file.

    `map_location` moves tensors: a device, a dict from saved to new device names, or a function of
    a CPU storage and its saved device's name. Unless `weights_only` is false, only tensors, plain
    containers and what `add_safe_globals` allows are built; otherwise the file can run any code.
    With `mmap`, tensors lie in a private mapping of the file instead of in copies.
    A path that ends in ".safetensors" is read as such, and gives a dict of tensors.
    """
    file = _path_or_file("load", f, "read", "seek", "tell")
    restricted = _is_restricted(weights_only, pickle_module)
    if mmap and not isinstance(file, bytes):
        raise ValueError(f"load: mmap needs a path, got {type(f).__name__}")
    if isinstance(file, bytes) and file.endswith(b".safetensors"):
        return _load_safetensors(file, map_location, bool(mmap))
    start = 0 if isinstance(file, bytes) else file.tell()

    with contextlib.closing(_C._CheckpointReader(file, bool(mmap))) as reader:
        loader = _StorageLoader(reader, map_location)
        if restricted:
            result = _weights_only.Unpickler(loader, **pickle_load_args).load(reader.pickle())
        else:
            result = _unpickle_anything(
                reader.pickle(), pickle_module or pickle, loader, pickle_load_args
            )
        if not isinstance(file, bytes):
            file.seek(start + reader.end())
    return result


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Lets `weights_only` loads call these classes and functions, with arguments from the file.

    An entry may also be a pair of the object and the dotted name that files use for it.
    """
    for entry in safe_globals:
        obj, name = entry if isinstance(entry, tuple) else (entry, name_in_file(entry))
        _weights_only.vouched[name] = obj


def get_safe_globals() -> list[Any]:
    return list(_weights_only.vouched.values())


def clear_safe_globals() -> None:
    _weights_only.vouched.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals` for the length of a `with` block."""
    before = set(_weights_only.vouched)
    add_safe_globals(safe_globals)
    added = set(_weights_only.vouched) - before
    try:
        yield
    finally:
        for name in added:
            _weights_only.vouched.pop(name, None)


def get_unsafe_globals_in_checkpoint(f: FileLike) -> list[str]:
    """The classes and functions for which `weights_only` would refuse a checkpoint."""
    file = _path_or_file("load", f, "read", "seek", "tell")
    with contextlib.closing(_C._CheckpointReader(file, False)) as reader:
        names = set(_C._pickled_globals(reader.pickle()))
    return sorted(name for name in names if not _weights_only.is_allowed(name))


def _load_safetensors(path: bytes, map_location: MapLocation, mmap: bool) -> dict[str, Tensor]:
    from andon.safetensors import load_file

    if not (map_location is None or isinstance(map_location, str | andon.device)):
        raise RuntimeError(
            "load: a safetensors file records no devices, so map_location must be a device, got"
            f" {type(map_location).__name__}"
        )
    return load_file(path, map_location or "cpu", backend="mmap" if mmap else "pread")


def _path_or_file(op: str, f: Any, *methods: str) -> Any:
    if isinstance(f, str | bytes | os.PathLike):
        return os.fsencode(f)
    if not all(hasattr(f, method) for method in methods):
        raise AttributeError(
            f"{op}: expected a path or a file with {', '.join(methods)}, got {type(f).__name__}"
        )
    return f


def _also_runtime_error(code: int, message: str) -> OSError:
    """An `OSError` that programs written for PyTorch, which raises `RuntimeError`, catch too."""
    base = type(OSError(code, message))
    members = {"__reduce__": lambda self: (_also_runtime_error, self.args)}
    return type(base.__name__, (base, RuntimeError), members)(code, message)


def _is_restricted(weights_only: bool | None, pickle_module: Any) -> bool:
    def is_set(variable: str) -> bool:
        return os.environ.get(variable, "").lower() in ("1", "y", "yes", "true")

    if is_set("TORCH_FORCE_WEIGHTS_ONLY_LOAD"):
        weights_only = True
    elif weights_only is None:
        weights_only = pickle_module is None and not is_set("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    if weights_only and pickle_module is not None:
        raise RuntimeError("load: weights_only has its own unpickler, so it excludes pickle_module")
    return weights_only


def _global_in_file(module: str, name: str) -> str:
    renamed = module_in_file(module, name)
    return "" if renamed == module else f"{renamed}\n{name}"


def _unpickle_anything(
    data: bytes, pickle_module: Any, loader: _StorageLoader, options: dict[str, Any]
) -> Any:
    class Unpickler(pickle_module.Unpickler):
        def persistent_load(self, saved_id: Any) -> Any:
            return loader(saved_id)

        def find_class(self, module: str, name: str) -> Any:
            here = module_here(module, name)
            try:
                return super().find_class(here, name)
            except (ImportError, AttributeError) as error:
                if here == module:
                    raise
                raise pickle.UnpicklingError(
                    f"load: the checkpoint needs '{module}.{name}', which andon lacks"
                ) from error

    return Unpickler(io.BytesIO(data), **{"encoding": "utf-8", **options}).load()


class _StorageSaver:
    """Collects the storages that a pickle refers to, each once."""

    def __init__(self, legacy: bool) -> None:
        self.storages: list[tuple[Tensor, andon.dtype]] = []
        self._keys: dict[int, int] = {}
        # The old format has a further field, for views of storages.
        self._suffix = (None,) if legacy else ()

    def add(self, storage: _StorageBase) -> tuple[Any, ...]:
        dtype = storage._dtype
        key = self._keys.setdefault(storage._cdata, len(self.storages))
        if key == len(self.storages):
            self.storages.append((storage._anchor, dtype))
        elif self.storages[key][1] != dtype:
            raise RuntimeError(
                "save: tensors that share memory must have one dtype, got"
                f" {self.storages[key][1]} and {dtype}. Clone one"
            )
        cls = _CLASS_OF_DTYPE[dtype]
        return ("storage", cls, str(key), str(storage.device), storage.size(), *self._suffix)


class _StorageLoader:
    """Reads each storage when a pickle first refers to it, and puts it where it was asked for."""

    def __init__(self, reader: Any, map_location: MapLocation) -> None:
        if not (
            map_location is None
            or isinstance(map_location, str | andon.device | dict)
            or callable(map_location)
        ):
            raise TypeError(
                "load: map_location must be a device, a dict or a function, got"
                f" {type(map_location).__name__}"
            )
        self._reader = reader
        self._map_location = map_location
        self._loaded: dict[str, _StorageBase] = {}

    def __call__(self, saved_id: Any) -> Any:
        match saved_id:
            case ("storage" | b"storage", type() as cls, key, location, int(numel), *rest) if all(
                field is None for field in rest
            ):
                return self._storage(cls, _as_text(key), _as_text(location), numel)
            case ("module" | b"module", cls, _, _):
                # The old format stores a module's source beside its class.
                return cls
        raise pickle.UnpicklingError("load: the pickle is damaged: a storage's id is malformed")

    def _storage(self, cls: Any, key: str, location: str, numel: int) -> TypedStorage:
        dtype = andon.uint8 if cls is UntypedStorage else cls._class_dtype
        if key not in self._loaded:
            data = self._reader.read_storage(key, dtype, numel)
            self._loaded[key] = self._place(UntypedStorage._over(data, andon.uint8), location)
        return _CLASS_OF_DTYPE[dtype]._over(self._loaded[key]._anchor, dtype)

    def _place(self, storage: UntypedStorage, location: str) -> _StorageBase:
        mapping = self._map_location
        if isinstance(mapping, dict):
            location = mapping.get(location, location)
        elif isinstance(mapping, str | andon.device):
            location = str(mapping)
        elif mapping is not None and (placed := mapping(storage, location)) is not None:
            return placed
        if location == "cpu":
            return storage
        try:
            return storage.to(device=location)
        except RuntimeError as error:
            raise RuntimeError(
                f"load: cannot put a tensor on {location!r}; pass map_location='cpu' to keep it on"
                f" the CPU. {error}"
            ) from error


def _as_text(field: Any) -> str:
    return field.decode("ascii") if isinstance(field, bytes) else field
