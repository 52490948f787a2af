# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An open RDMA device, its counters and its memory regions."""

from collections import Counter
from dataclasses import dataclass, replace
from enum import IntFlag
from ipaddress import IPv6Address

from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsError

from kselftest import machine
from rig.mapping import Mapping

_MAX_GIDS = 32


class Access(IntFlag):
    LOCAL_WRITE = 1 << 0
    WRITE = 1 << 1
    READ = 1 << 2
    ATOMIC = 1 << 3
    BIND = 1 << 4
    ZERO_BASED = 1 << 5
    ON_DEMAND = 1 << 6
    GLOBAL = 1 << 8
    PERSISTENT = 1 << 9
    RELAXED = 1 << 20

    REMOTE = WRITE | READ | ATOMIC | GLOBAL | PERSISTENT
    VOLATILE = LOCAL_WRITE | WRITE | READ | ATOMIC | BIND | GLOBAL
    DURABLE = VOLATILE | PERSISTENT


@dataclass(frozen=True)
class Span:
    address: int
    length: int
    rkey: int
    lkey: int = 0

    def part(self, offset: int, length: int) -> "Span":
        """Deliberately unchecked, so that a test can reach out of bounds."""
        return replace(self, address=self.address + offset, length=length)


def gid_of(address: str) -> IPv6Address:
    return IPv6Address(address if ":" in address else f"::ffff:{address}")


def can_open(name: str) -> bool:
    """A new device's node appears a moment after the device."""
    try:
        Context(name=name).close()
    except PyverbsError:
        return False
    return True


class Device:
    def __init__(self, name: str) -> None:
        self.name = name
        self.sysfs = machine.DEVICES / name
        self.context = Context(name=name)
        self.pd = PD(self.context)
        self._gid_indices: dict[IPv6Address, int] = {}

    def close(self) -> None:
        self.context.close()

    def gid_index(self, gid: IPv6Address) -> int:
        """Remembered, since reading the table is slow beside connecting a QP."""
        if gid not in self._gid_indices:
            self._gid_indices = self.gids()
        return self._gid_indices[gid]

    def gids(self) -> dict[IPv6Address, int]:
        indices = [entry.gid_index for entry in self.context.query_gid_table(_MAX_GIDS)]
        return {IPv6Address(self.context.query_gid(1, index).gid): index for index in indices}

    def ipv4_gid(self) -> IPv6Address:
        return next(gid for gid in self.gids() if gid.ipv4_mapped)

    def counters(self, *names: str) -> Counter[str]:
        return machine.counters(self.name, *names)

    def refusal(self) -> str:
        return (self.sysfs / "persistent_refusal").read_text()


class Region:
    """A registered part of a mapping: by default, all of it."""

    def __init__(self, device: Device, mapping: Mapping, access: Access,
                 start: int = 0, length: int | None = None) -> None:
        length = mapping.size - start if length is None else length
        self.mapping = mapping
        self.start = start
        self.view = mapping.view[start:start + length]
        self.mr = MR(device.pd, length, access.value, mapping.address + start)
        self.whole = Span(mapping.address + start, length,
                          self.mr.rkey, self.mr.lkey)

    def close(self) -> None:
        self.mr.close()

    def span(self, offset: int, length: int) -> Span:
        return self.whole.part(offset, length)

    def load(self, offset: int, length: int) -> bytes:
        return bytes(self.view[offset:offset + length])

    def store(self, offset: int, data: bytes) -> Span:
        self.view[offset:offset + len(data)] = data
        return self.span(offset, len(data))
