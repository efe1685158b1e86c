"""A two-way link between processes that never leaves a reader waiting for half a message.

A small packet goes through a socket in one write. A large one is put into a block of shared memory,
and only then announced. Blocks have no name, so they vanish with their last user, and they are used
again, so that a steady stream of packets takes no page fault.
"""

from __future__ import annotations

import errno
import mmap
import os
import socket
import struct
import weakref
from typing import IO, NamedTuple

from ._packet import Packet

# Small enough for the system to deliver whole or not at all.
_LARGEST_INLINE = 16 * 1024
# How many packets the sender has read; a block's number; the size of a new block or inline packet.
_HEADER = struct.Struct("qqq")
_INLINE, _THROWAWAY = -1, -2
# A program may have made SIGPIPE fatal.
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


def _anonymous_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("andon"), "r+b", buffering=0)
    import tempfile

    return tempfile.TemporaryFile(buffering=0)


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

    def send(self, packet: Packet, keeps_memory: bool = True) -> None:
        """`keeps_memory` is for packets of a size that will come again."""
        size = packet.nbytes()
        if size <= _LARGEST_INLINE:
            message = bytearray(_HEADER.size + size)
            _HEADER.pack_into(message, 0, self._received, _INLINE, size)
            packet.write(memoryview(message)[_HEADER.size :])
            self.socket.sendall(message, _SEND_FLAGS)
        else:
            self._send_in_block(packet, size, self._free_block() if keeps_memory else _THROWAWAY)
        self._sent += 1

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
                file.truncate(2 * size)
                memory = mmap.mmap(file.fileno(), 2 * size)
                packet.write(memoryview(memory))
                header = _HEADER.pack(self._received, number, len(memory))
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", file.fileno()))
                self.socket.sendmsg([header], [rights], _SEND_FLAGS)
        if number != _THROWAWAY:
            self._own_blocks[number] = _Block(memory, self._sent + 1)

    def receive(self) -> Packet:
        start, descriptors, _, _ = socket.recv_fds(self.socket, _HEADER.size, 1)
        header = start + self._read(_HEADER.size - len(start))
        self._received_by_peer, number, size = _HEADER.unpack(header)
        if number == _INLINE:
            memory = memoryview(self._read(size))
        else:
            block = _map_block(descriptors, size) if size else self._peer_blocks[number]
            if number != _THROWAWAY:
                self._peer_blocks[number] = block
            memory = memoryview(block)
        packet = Packet.read(memory)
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


def _map_block(descriptors: list[int], size: int) -> mmap.mmap:
    if not descriptors:
        raise OSError(errno.EMFILE, "multiprocessing: too many open files to receive shared memory")
    with open(descriptors[0], "rb", buffering=0) as file:
        return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)


_open_channels: weakref.WeakSet[Channel] = weakref.WeakSet()


def _close_inherited_channels() -> None:
    """While a forked copy of one end stays open, the other end cannot see that its peer has died."""
    for channel in list(_open_channels):
        channel.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_channels)
