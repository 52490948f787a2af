# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Which cache lines are known to have been written back, and since when."""

from collections.abc import Iterator
from dataclasses import dataclass
from mmap import PAGESIZE

from rig.device import Region
from rig.mapping import GIB

LINE = 64


@dataclass(frozen=True)
class Extent:
    """Bytes of a region."""

    start: int
    end: int

    def __len__(self) -> int:
        return max(self.end - self.start, 0)

    def __and__(self, other: "Extent") -> "Extent":
        return Extent(max(self.start, other.start), min(self.end, other.end))


def _lines(start: int, end: int) -> slice:
    return slice(start // LINE, -(-end // LINE))


class Ledger:
    """Fed in the order in which things happened."""

    def __init__(self, region: Region) -> None:
        self._region = region
        # The kernel's direct map starts at a random multiple of 1 GiB.
        self._positions: dict[int, list[int]] = {}
        for index, address in enumerate(region.mapping.physical_pages()):
            self._positions.setdefault(address % GIB, []).append(index * PAGESIZE)
        self._now = 0
        self._written_back = [0] * (region.mapping.size // LINE)
        self._updates: dict[int, tuple[int, Extent]] = {}
        self.lines_checked = 0

    def update_issued(self, number: int, extent: Extent) -> None:
        self._now += 1
        self._updates[number] = self._now, extent

    def written_back(self, kernel_address: int, size: int) -> None:
        start = kernel_address % GIB
        for page in range(start - start % PAGESIZE, start + size, PAGESIZE):
            part = Extent(start - page, start + size - page) & Extent(0, PAGESIZE)
            for position in self._positions.get(page % GIB, []) if part else []:
                lines = _lines(position + part.start, position + part.end)
                self._written_back[lines] = [self._now] * (lines.stop - lines.start)

    def violations(self, number: int, flushed: Extent) -> Iterator[str]:
        """What is still volatile, if that FLUSH is answered now."""
        shift = self._region.start
        for update, (issued, extent) in self._updates.items():
            owed = extent & flushed
            if update > number or not owed:
                continue
            times = self._written_back[_lines(owed.start + shift,
                                              owed.end + shift)]
            self.lines_checked += len(times)
            if stale := sum(time < issued for time in times):
                yield (f"FLUSH {number} of {flushed} was answered while "
                       f"{stale} of {len(times)} lines of request {update} "
                       f"were not written back")
