# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An Ethernet switch between guests, made of socket pairs.

QEMU could link two guests by itself, but not three, nor across a power cut.
"""

import contextlib
import queue
import socket
import threading

_BACKLOG_FRAMES = 8192


def mac(port: int) -> bytes:
    return bytes([2, 0, 0, 0, 1, port])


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
        with contextlib.suppress(OSError), cable.makefile("rb") as stream:
            while length := stream.read(4):
                frame = stream.read(int.from_bytes(length, "big"))
                if len(frame) < int.from_bytes(length, "big"):
                    break
                known = self._ports.get(frame[:6])
                for backlog in [known] if known else self._ports.values():
                    if (backlog is not own
                            and backlog.qsize() < _BACKLOG_FRAMES):
                        backlog.put(length + frame)
        own.put(b"")

    @staticmethod
    def _transmit(cable: socket.socket,
                  backlog: queue.SimpleQueue[bytes]) -> None:
        with contextlib.suppress(OSError), cable:
            for frame in iter(backlog.get, b""):
                cable.sendall(frame)
