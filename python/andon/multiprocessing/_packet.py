"""Pickling that leaves the bytes of tensors and arrays where they are, until they are sent."""

from __future__ import annotations

import io
import pickle
import struct
from collections.abc import Iterator, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

from andon import _C, Tensor
from andon._utils import _reduce_tensor
from andon.storage import _StorageBase

_ALIGNMENT = 64


def reduce_for_sending(tensor: Tensor) -> tuple[Any, ...]:
    """As `Tensor.__reduce_ex__`, but a view takes only its own elements along."""
    if not tensor.is_leaf:
        raise RuntimeError(
            "multiprocessing: a tensor's history cannot go to another process, got one with a"
            " grad_fn; detach() it first"
        )
    with _C.DisableTorchFunction():
        is_part = tensor.nbytes < _C._whole_storage(tensor).numel()
        return _reduce_tensor(tensor, tensor.detach().clone() if is_part else tensor)


def _storage_number(number: int, cls: type[_StorageBase], dtype: Any) -> _StorageBase:
    """What a packet's pickle calls for a storage. Only `Packet.unpack` knows the answer."""
    raise pickle.UnpicklingError("multiprocessing: the pickle was parted from its tensors")


class _Pickler(ForkingPickler):
    def __init__(self, file: io.BytesIO, packet: Packet, trims_views: bool) -> None:
        buffers = packet.buffers
        super().__init__(file, 5, True, lambda buffer: buffers.append(buffer.raw()))
        self._storages = packet.storages
        self._numbers = {_C._storage_id(each): n for n, each in enumerate(packet.storages)}
        self._trims_views = trims_views

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, _StorageBase):
            number = self._numbers.setdefault(obj._cdata, len(self._storages))
            if number == len(self._storages):
                self._storages.append(obj._anchor)
            return _storage_number, (number, type(obj), obj._dtype)
        if type(obj).__reduce_ex__ is Tensor.__reduce_ex__:
            return reduce_for_sending(obj) if self._trims_views else _reduce_tensor(obj)
        return NotImplemented


class Packet:
    """A pickled object. The pickle is the last buffer; the others hold NumPy arrays and the like."""

    def __init__(self, storages: Sequence[Tensor] = ()) -> None:
        #: Each as a vector of bytes.
        self.storages = list(storages)
        self.buffers: list[Any] = []

    @classmethod
    def pack(cls, obj: object, trims_views: bool = True, known: Sequence[Tensor] = ()) -> Packet:
        """Without `trims_views`, all tensors that share memory still do when unpacked.

        The packet's storages start with those that are `known`.
        """
        packet, file = cls(known), io.BytesIO()
        _Pickler(file, packet, trims_views).dump(obj)
        packet.buffers.append(file.getbuffer())
        return packet

    def unpack(self) -> Any:
        return _Unpickler(self).load()

    def _table(self) -> bytes:
        sizes = [storage.numel() for storage in self.storages] + list(map(len, self.buffers))
        return struct.pack(f"{2 + len(sizes)}Q", len(sizes), len(self.storages), *sizes)

    def nbytes(self) -> int:
        """The room that `write` needs."""
        table = self._table()
        return max((span.stop for span in _spans(memoryview(table))), default=len(table))

    def write(self, memory: memoryview) -> None:
        table = self._table()
        memory[: len(table)] = table
        spans = _spans(memory)
        for storage in self.storages:
            _C._storage_into_buffer(storage, memory[next(spans)])
        for buffer in self.buffers:
            memory[next(spans)] = buffer

    @classmethod
    def read(cls, memory: memoryview, in_place: bool = False) -> Packet:
        """Copies out what `write` put there, but for the storages if they are to stay `in_place`."""
        packet = cls()
        _, storage_count = struct.unpack_from("2Q", memory)
        parts = [memory[span] for span in _spans(memory)]
        for part in parts[:storage_count]:
            stays = in_place and len(part) > 0
            packet.storages.append(
                _C._from_buffer("multiprocessing", part, False)
                if stays
                else _C._storage_from_bytes(part)
            )
        packet.buffers += map(bytearray, parts[storage_count:])
        return packet


def _spans(memory: memoryview) -> Iterator[slice]:
    """Where each part lies, by the table at the start of `memory`."""
    (count,) = struct.unpack_from("Q", memory)
    end = 8 * (2 + count)
    sizes: Sequence[int] = struct.unpack_from(f"{count}Q", memory, 16)
    for size in sizes:
        start = end + -end % _ALIGNMENT
        end = start + size
        yield slice(start, end)


class _Unpickler(pickle.Unpickler):
    def __init__(self, packet: Packet) -> None:
        *buffers, data = packet.buffers
        super().__init__(io.BytesIO(data), buffers=buffers)
        self._storages = packet.storages

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != (__name__, _storage_number.__name__):
            return super().find_class(module, name)
        # A bound method would form a cycle with the memo, and keep the tensors until a collection.
        storages = self._storages
        return lambda number, cls, dtype: cls._over(storages[number], dtype)
