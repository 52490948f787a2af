# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The plain values that the compiled module takes and returns."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

Address: TypeAlias = str | tuple[str, int]
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Endpoint(NamedTuple):
    """A host name or an IP address, and a port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Record(NamedTuple):
    """A record of a log, with its number and the epoch of the writer that appended it."""

    sequence: int
    epoch: int
    data: bytes


class ReplicaReport(NamedTuple):
    """What compare_replicas() found.

    A takeover would copy from the replica that `is_source`, and would replace or discard the
    records from `replaced_from` on; 0 means none.
    """

    replica: Endpoint
    first: int
    last: int
    is_source: bool
    replaced_from: int


def in_batches(fetch: Callable[[int], tuple[list[Record], bool]], start: int) -> Iterator[Record]:
    at_end = False
    while not at_end:
        records, at_end = fetch(start)
        start += len(records)
        yield from records
