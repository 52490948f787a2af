# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An RDMA device on a TAP interface, whose other end is this process.

A TAP has no offloads, so what is read here is what a cable would carry.
"""

import fcntl
import os
import select
import struct
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from unittest import SkipTest

from kselftest import machine
from kselftest.shell import run
from kselftest.waiting import may_sleep, wait_until
from peer import datagram
from rig.device import Device, can_open, gid_of

NETDEV = "rxetap"
DEVICE = "rxe_tap"
# By IP version: the device's address, the peer's, and their prefix length.
ADDRESSES = {4: ("198.51.100.249", "198.51.100.250", 29),
             6: ("2001:db8:7a9::1", "2001:db8:7a9::2", 64)}

_DEVICE_MAC = "02:00:00:7a:90:01"
_PEER_MAC = "02:00:00:7a:90:02"
_MACS = bytes.fromhex((_DEVICE_MAC + _PEER_MAC).replace(":", ""))
_ETHERTYPES = {4: b"\x08\x00", 6: b"\x86\xdd"}
_TUNSETIFF, _TUNSETOFFLOAD = 0x400454ca, 0x400454d0
_TUN_F_CSUM, _TUN_F_USO = 0x01, 0x60
_IFF_TAP, _IFF_NO_PI = 0x0002, 0x1000


class Wire:
    def __init__(self) -> None:
        run("modprobe", "tun")
        self._fd = os.open("/dev/net/tun", os.O_RDWR)
        try:
            self._configure()
        except BaseException:
            self.close()
            raise

    def _configure(self) -> None:
        fcntl.ioctl(self._fd, _TUNSETIFF, struct.pack(
            "16sH22x", NETDEV.encode(), _IFF_TAP | _IFF_NO_PI))
        run("ip", "link", "set", NETDEV, "address", _DEVICE_MAC,
            "txqueuelen", "16384", "up")
        for version, (local, peer, prefix) in ADDRESSES.items():
            run("ip", "address", "add", f"{local}/{prefix}", "dev", NETDEV,
                *(["nodad"] if version == 6 else []))
            run("ip", "neighbour", "add", peer, "lladdr", _PEER_MAC,
                "dev", NETDEV)
        run("rdma", "link", "add", DEVICE, "type", "rxe", "netdev", NETDEV)
        gids = {gid_of(local) for local, _, _ in ADDRESSES.values()}
        wait_until(lambda: can_open(DEVICE), f"the node of {DEVICE}")
        with closing(Device(DEVICE)) as device:
            wait_until(lambda: gids <= device.gids().keys(), "the GIDs")

    @contextmanager
    def segmenting(self) -> Iterator[None]:
        """Advertise that we cut UDP batches ourselves, as a modern NIC does."""
        try:
            fcntl.ioctl(self._fd, _TUNSETOFFLOAD, _TUN_F_CSUM | _TUN_F_USO)
        except OSError as error:
            raise SkipTest("before Linux 6.2, a TAP cannot offer to segment UDP") from error
        try:
            yield
        finally:
            fcntl.ioctl(self._fd, _TUNSETOFFLOAD, 0)

    def close(self) -> None:
        if (machine.DEVICES / DEVICE).exists():
            run("rdma", "link", "delete", DEVICE)
        os.close(self._fd)

    def send(self, data: bytes) -> None:
        os.write(self._fd, _MACS + _ETHERTYPES[datagram.version(data)] + data)

    def receive(self, timeout: float) -> bytes | None:
        """The next RoCE datagram, unless the time runs out."""
        deadline = time.monotonic() + timeout
        while True:
            left = max(deadline - time.monotonic(), 0)
            if select.select([self._fd], [], [], left * may_sleep())[0]:
                frame = os.read(self._fd, 1 << 16)
                if (frame[12:14] in _ETHERTYPES.values() and
                        datagram.is_roce(frame[14:])):
                    return frame[14:]
            elif not left:
                return None

    def drain(self) -> None:
        while self.receive(0):
            pass
