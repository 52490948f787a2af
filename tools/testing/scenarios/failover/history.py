# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a log's writers and its follower were told, checked against what its replicas hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from scenarios.failover.feed import content


class Violation(AssertionError):
    """The log has broken a promise."""


@dataclass(frozen=True)
class Record:
    sequence: int
    epoch: int
    data: str

    def __str__(self) -> str:
        return f"'{self.data[:24]}' ({len(self.data)} bytes, epoch {self.epoch})"


@dataclass
class _Term:
    """One writer's time. It appends the feed of its tag, from record `start` on."""

    tag: str
    start: int
    acknowledged: int


class History:
    """Each call adds an event, and raises Violation if the earlier ones rule it out.

    Each program's events must come in its order. Those of different programs need not.
    """

    def __init__(self) -> None:
        self.terms: dict[int, _Term] = {}
        self.last_promised = 0
        self.last_shown = 0
        self._promised: dict[int, tuple[Record, str]] = {}
        self._first_kept = 1

    def take_over(self, epoch: int, start: int, tag: str) -> None:
        if epoch in self.terms:
            raise Violation(f"two writers have epoch {epoch}")
        self.terms[epoch] = _Term(tag, start, start - 1)

    def acknowledge(self, epoch: int, last: int) -> None:
        term = self.terms[epoch]
        if last <= term.acknowledged:
            raise Violation(f"record {last} was acknowledged out of order, in epoch {epoch}")
        for sequence in range(term.acknowledged + 1, last + 1):
            self._promise(self._appended(epoch, sequence), "acknowledged")
        term.acknowledged = last

    def show(self, record: Record) -> None:
        if record.sequence != self.last_shown + 1:
            raise Violation(f"the follower went from record {self.last_shown} to {record.sequence}")
        self._promise(record, "shown to the follower")
        self.last_shown = record.sequence

    def trim(self, first: int) -> None:
        self._first_kept = max(self._first_kept, first)

    def audit(self, replica: str, records: Sequence[Record], promised: int) -> None:
        """All records of a replica that was in sync at a time when last_promised was `promised`."""
        for before, record in pairwise(records):
            if record.sequence != before.sequence + 1 or record.epoch < before.epoch:
                raise Violation(f"record {record.sequence} is out of order on {replica}")
        found = {record.sequence: record for record in records}
        for sequence in range(self._first_kept, promised + 1):
            if sequence not in found:
                raise Violation(f"record {sequence} is lost on {replica}")
        for record in records:
            if record.sequence <= promised:
                self._promise(record, f"found on {replica}")
                if record != self._appended(record.epoch, record.sequence):
                    raise Violation(f"no writer appended {record} as record {record.sequence}")

    def _appended(self, epoch: int, sequence: int) -> Record:
        term = self.terms.get(epoch)
        if not term or sequence < term.start:
            raise Violation(f"no writer appended a record {sequence} in epoch {epoch}")
        return Record(sequence, epoch, content(term.tag, sequence - term.start + 1))

    def _promise(self, record: Record, how: str) -> None:
        earlier, earlier_how = self._promised.setdefault(record.sequence, (record, how))
        if earlier != record:
            raise Violation(f"record {record.sequence} was {earlier_how} as {earlier}, "
                            f"and then {how} as {record}")
        self.last_promised = max(self.last_promised, record.sequence)
