# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Taps on a bridge of the host, as virtual machines usually have. They carry offloads.

The bridge is in a network namespace of its own, which lasts while a tap is open. So it needs no
root, leads nowhere, and leaves nothing behind. This file is also the program that makes it there.
"""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys
from typing import Self

_BRIDGE = b"bridge"
_MTU = 9000
_TUNSETIFF, _IFF_TAP, _IFF_NO_PI, _IFF_VNET_HDR = 0x400454CA, 0x2, 0x1000, 0x4000
_SIOCSIFFLAGS, _SIOCSIFMTU, _SIOCBRADDBR, _SIOCBRADDIF = 0x8914, 0x8922, 0x89A0, 0x89A2
_IFF_UP = 0x1


class Bridge:
    """Raises OSError if this user may not make taps."""

    def __init__(self, ports: int) -> None:
        user = ["--map-root-user"] if os.geteuid() else []
        ours, theirs = socket.socketpair()
        with ours, theirs:
            done = subprocess.run(
                ["unshare", *user, "--net", sys.executable, "-I", __file__, str(ports)],
                stdin=theirs.fileno(), capture_output=True, text=True)
            if done.returncode:
                raise OSError(done.stderr.strip().rpartition("\n")[2])
            self.taps = socket.recv_fds(ours, 1, ports)[1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for tap in self.taps:
            os.close(tap)

    def plug(self, port: int) -> int:
        """A port's tap, from 1, without the frames that came while its guest was off."""
        tap = self.taps[port - 1]
        with contextlib.suppress(BlockingIOError):
            while os.read(tap, 1 << 17):
                pass
        return tap


def _request(name: bytes, value: int) -> bytes:
    return struct.pack("16si20x", name, value)


def _make(ports: int) -> list[int]:
    # Without an address, the host takes no part in the guests' network.
    with contextlib.suppress(FileNotFoundError), open(
            "/proc/sys/net/ipv6/conf/default/disable_ipv6", "w") as setting:
        setting.write("1")
    taps = [os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK) for _ in range(ports)]
    with socket.socket(type=socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, _SIOCBRADDBR, _request(_BRIDGE, 0))
        for number, tap in enumerate(taps):
            name = f"tap{number}".encode()
            fcntl.ioctl(tap, _TUNSETIFF, _request(name, _IFF_TAP | _IFF_NO_PI | _IFF_VNET_HDR))
            index = socket.if_nametoindex(name.decode())
            fcntl.ioctl(control, _SIOCSIFMTU, _request(name, _MTU))
            fcntl.ioctl(control, _SIOCBRADDIF, _request(_BRIDGE, index))
            fcntl.ioctl(control, _SIOCSIFFLAGS, _request(name, _IFF_UP))
        fcntl.ioctl(control, _SIOCSIFFLAGS, _request(_BRIDGE, _IFF_UP))
    return taps


if __name__ == "__main__":
    socket.send_fds(socket.socket(fileno=0), [b"."], _make(int(sys.argv[1])))
