"""A two-way link between processes that never leaves a reader waiting for half a message.

A small packet goes through a socket in one write. A large one is put into a block of shared memory,
and only then announced. Blocks have no name, so they vanish with their last user, and they are used
again, so that a steady stream of packets takes no page fault.
"""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import socket
import struct
import sys
import weakref
from typing import IO, NamedTuple, Self

from ._packet import Packet

# Small enough for the system to deliver whole or not at all.
_LARGEST_INLINE = 16 * 1024
# How many packets the sender has read; a block's number; the size of a new block or inline packet.
_HEADER = struct.Struct("qqq")
_INLINE, _PARCEL = -1, -2
# A program may have made SIGPIPE fatal.
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)
_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


def _anonymous_file() -> IO[bytes]:
    # Not `os.memfd_create`, which Pythons that were built for old systems lack, as conda's does.
    if _libc is not None and hasattr(_libc, "memfd_create"):
        descriptor = _libc.memfd_create(b"andon", _MFD_CLOEXEC)
        if descriptor >= 0:
            return open(descriptor, "r+b", buffering=0)
    import tempfile

    return tempfile.TemporaryFile(buffering=0)


def _write_to_new_memory(packet: Packet, file: IO[bytes], size: int) -> mmap.mmap:
    file.truncate(size)
    memory = mmap.mmap(file.fileno(), size)
    packet.write(memoryview(memory))
    return memory


class Parcel:
    """A packet that is written once for any number of receivers.

    Their tensors lie in its memory, and each process copies only the pages that it writes to.
    """

    def __init__(self, packet: Packet) -> None:
        self.file, self.size = _anonymous_file(), packet.nbytes()
        _write_to_new_memory(packet, self.file, self.size).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.file.close()


class _Block(NamedTuple):
    memory: mmap.mmap
    #: It is free once the peer has read this many packets.
    free_after: int


class Channel:
    """One end of a `socket.socketpair`. One thread may send while another receives.

    Once the peer is gone, either raises `ConnectionError`.
    """

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)
        self.socket = end
        self._sent = self._received = self._received_by_peer = 0
        self._own_blocks: dict[int, _Block] = {}
        self._peer_blocks: dict[int, mmap.mmap] = {}
        _open_channels.add(self)

    def send(self, packet: Packet) -> None:
        size = packet.nbytes()
        if size <= _LARGEST_INLINE:
            message = bytearray(_HEADER.size + size)
            _HEADER.pack_into(message, 0, self._received, _INLINE, size)
            packet.write(memoryview(message)[_HEADER.size :])
            self.socket.sendall(message, _SEND_FLAGS)
        else:
            self._send_in_block(packet, size, self._free_block())
        self._sent += 1

    def send_parcel(self, parcel: Parcel) -> None:
        self._send_file(parcel.file, _PARCEL, parcel.size)
        self._sent += 1

    def _send_file(self, file: IO[bytes], number: int, size: int) -> None:
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", file.fileno()))
        self.socket.sendmsg([_HEADER.pack(self._received, number, size)], [rights], _SEND_FLAGS)

    def _free_block(self) -> int:
        blocks = self._own_blocks
        free = (n for n, block in blocks.items() if block.free_after <= self._received_by_peer)
        return next(free, len(blocks))

    def _send_in_block(self, packet: Packet, size: int, number: int) -> None:
        block = self._own_blocks.get(number)
        if block is not None and len(block.memory) >= size:
            memory = block.memory
            packet.write(memoryview(memory))
            self.socket.sendall(_HEADER.pack(self._received, number, 0), _SEND_FLAGS)
        else:
            with _anonymous_file() as file:
                # Room for batches of varying size. A page costs nothing until it is written.
                memory = _write_to_new_memory(packet, file, 2 * size)
                self._send_file(file, number, len(memory))
        self._own_blocks[number] = _Block(memory, self._sent + 1)

    def receive(self) -> Packet:
        start, descriptors, _, _ = socket.recv_fds(self.socket, _HEADER.size, 1)
        header = start + self._read(_HEADER.size - len(start))
        self._received_by_peer, number, size = _HEADER.unpack(header)
        if number == _INLINE:
            packet = Packet.read(memoryview(self._read(size)))
        elif number == _PARCEL:
            packet = Packet.read(
                memoryview(_map(descriptors, size, mmap.ACCESS_COPY)), in_place=True
            )
        else:
            if size:
                self._peer_blocks[number] = _map(descriptors, size, mmap.ACCESS_READ)
            packet = Packet.read(memoryview(self._peer_blocks[number]))
        self._received += 1
        return packet

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := self.socket.recv(count - len(data))):
                raise ConnectionError("multiprocessing: the other process is gone")
            data += more
        return data

    def close(self) -> None:
        self.socket.close()
        self._own_blocks, self._peer_blocks = {}, {}


def _map(descriptors: list[int], size: int, access: int) -> mmap.mmap:
    if not descriptors:
        raise OSError(errno.EMFILE, "multiprocessing: too many open files to receive shared memory")
    with open(descriptors[0], "rb", buffering=0) as file:
        return mmap.mmap(file.fileno(), size, access=access)


_open_channels: weakref.WeakSet[Channel] = weakref.WeakSet()


def _close_inherited_channels() -> None:
    """While a forked copy of one end stays open, the other end cannot see that its peer has died."""
    for channel in list(_open_channels):
        channel.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_channels)
