# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A test case that closes what it opens, in the right order."""

import random
import unittest
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Protocol, TypeVar

from kselftest import machine
from rig.dax import Dax
from rig.device import Access, Device, Region
from rig.mapping import KIB, Mapping, Piece
from rig.qp import Qp, Settings, Status, join


class _Closable(Protocol):
    def close(self) -> None: ...


_T = TypeVar("_T", bound=_Closable)


class Case(unittest.TestCase):
    """The target is the device that responds; the initiator requests."""

    maxDiff = None

    def own(self, thing: _T) -> _T:
        return self.enterContext(closing(thing))

    @cached_property
    def random(self) -> random.Random:
        return random.Random(self.id())

    @cached_property
    def target(self) -> Device:
        return self.own(Device(machine.device()))

    @cached_property
    def initiator(self) -> Device:
        return self.own(Device(machine.peer_device()))

    @cached_property
    def dax(self) -> Dax:
        return Dax(machine.dax())

    def ram(self, size: int = 64 * KIB, access: Access = Access.VOLATILE,
            device: Device | None = None) -> Region:
        mapping = self.own(Mapping([Piece(size)]))
        return self.own(Region(device or self.target, mapping, access))

    def durable(self, *pieces: Piece,
                access: Access = Access.DURABLE) -> Region:
        mapping = self.own(Mapping(pieces or [self.dax.chunk()]))
        return self.own(Region(self.target, mapping, access))

    def pair(self, settings: Settings = Settings(),
             depth: int = 64) -> tuple[Qp, Qp]:
        requester = self.own(Qp(self.initiator, depth))
        responder = self.own(Qp(self.target, depth))
        join(requester, responder, settings)
        return requester, responder

    def assert_succeed(self, qp: Qp, count: int = 1) -> None:
        self.assertEqual(qp.statuses(count), [Status.SUCCESS] * count)

    @contextmanager
    def counting(self, **increases: int) -> Iterator[None]:
        """Assert by how much the target's counters rise."""
        before = self.target.counters(*increases)
        yield
        after = self.target.counters(*increases)
        self.assertEqual({name: after[name] - before[name]
                          for name in increases}, increases)
