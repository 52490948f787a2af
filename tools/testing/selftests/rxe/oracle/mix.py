# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Seeded random mixes of updates and FLUSHes."""

from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from oracle.ledger import LINE, Extent
from rig.qp import MTU


class Kind(Enum):
    WRITE = auto()
    SEND = auto()
    FETCH_ADD = auto()
    COMPARE_SWAP = auto()
    ATOMIC_WRITE = auto()
    FLUSH = auto()
    FLUSH_REGION = auto()


_WEIGHTS = 5, 3, 1, 1, 2, 8, 0.2


@dataclass(frozen=True)
class Request:
    number: int
    kind: Kind
    extent: Extent
    before: bytes = b""
    after: bytes = b""

    @property
    def is_flush(self) -> bool:
        return self.kind in (Kind.FLUSH, Kind.FLUSH_REGION)

    @property
    def old(self) -> int:
        return int.from_bytes(self.before, "little")

    @property
    def new(self) -> int:
        return int.from_bytes(self.after, "little")

    @property
    def addend(self) -> int:
        return (self.new - self.old) % 2**64


class Mix:
    """Requests crowd around the seams: the places where a walk can slip."""

    def __init__(self, random: Random, contents: bytes, address: int,
                 seams: list[int]) -> None:
        self.contents = bytearray(contents)
        self.requests: list[Request] = []
        self._random = random
        self._address = address
        self._seams = seams
        self._whole = Extent(0, len(contents))
        self._recent = [Extent(0, 1)]

    def burst(self) -> list[Request]:
        """Requests to have in flight together."""
        first = len(self.requests)
        for kind in self._random.choices(list(Kind), _WEIGHTS,
                                         k=self._random.randint(1, 8)):
            self.requests.append(self._request(kind))
        return self.requests[first:]

    def _extent(self, scale: int) -> Extent:
        length = self._random.randint(1, scale)
        start = (self._random.choice(self._seams) +
                 self._random.randint(-2 * length, length))
        start = min(max(start, 0), self._whole.end - length)
        return Extent(start, start + length)

    def _word(self) -> Extent:
        start = min(self._extent(MTU).start, self._whole.end - 16)
        start += -(self._address + start) % 8
        return Extent(start, start + 8)

    def _request(self, kind: Kind) -> Request:
        number = len(self.requests)
        if kind == Kind.FLUSH_REGION:
            return Request(number, kind, self._whole)
        if kind == Kind.FLUSH:
            return Request(number, kind, self._random.choice(
                [*self._recent[-3:], self._extent(300 * MTU)]))
        if kind in (Kind.WRITE, Kind.SEND):
            extent = self._extent(self._random.choice([8, 3 * LINE, 6 * MTU]))
        else:
            extent = self._word()
        self._recent.append(extent)
        before = bytes(self.contents[extent.start:extent.end])
        after = self._random.randbytes(len(extent))
        self.contents[extent.start:extent.end] = after
        return Request(number, kind, extent, before, after)
