# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An Ethernet switch between guests, made of socket pairs.

QEMU could link two guests by itself, but not three, nor across a power cut.
"""

import contextlib
import itertools
import queue
import socket
import threading
from collections.abc import Iterator

_BURST_BYTES = 1 << 16
_BACKLOG_BURSTS = 2048


def mac(port: int) -> bytes:
    return bytes([2, 0, 0, 0, 1, port])


def _take_frames(stream: bytearray) -> Iterator[bytes]:
    """Remove the whole frames, each with the four bytes of length that QEMU puts first."""
    while len(stream) >= (size := 4 + int.from_bytes(stream[:4], "big")):
        yield bytes(stream[:size])
        del stream[:size]


def _destination(frame: bytes) -> bytes:
    return frame[4:10]


class Switch:
    def __init__(self) -> None:
        self._ports: dict[bytes, queue.SimpleQueue[bytes]] = {}

    def plug(self, port: int) -> socket.socket:
        """A socket for QEMU's netdev, in place of the port's last one."""
        ours, theirs = socket.socketpair()
        backlog: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._ports = {**self._ports, mac(port): backlog}
        for task in (self._receive, self._transmit):
            threading.Thread(target=task, args=(ours, backlog),
                             daemon=True).start()
        return theirs

    def _receive(self, cable: socket.socket,
                 own: queue.SimpleQueue[bytes]) -> None:
        """Forward frames in bursts, to leave the host's CPUs to the guests."""
        pending = bytearray()
        with contextlib.suppress(OSError):
            while received := cable.recv(_BURST_BYTES):
                pending += received
                for address, frames in itertools.groupby(_take_frames(pending), _destination):
                    burst = b"".join(frames)
                    known = self._ports.get(address)
                    for backlog in [known] if known else self._ports.values():
                        if backlog is not own and backlog.qsize() < _BACKLOG_BURSTS:
                            backlog.put(burst)
        own.put(b"")

    @staticmethod
    def _transmit(cable: socket.socket,
                  backlog: queue.SimpleQueue[bytes]) -> None:
        with contextlib.suppress(OSError), cable:
            for burst in iter(backlog.get, b""):
                cable.sendall(burst)
