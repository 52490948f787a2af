# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The plain values that the compiled module takes and returns."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from ._native import ReplicaState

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


class ReplicaStatus(NamedTuple):
    """One replica, as inspect_log() found it.

    It is `in_set` if the coordinator counts it as in sync, and `leaving` if it goes once others
    have taken its place. `problem` says why it is unreachable or unusable.
    """

    replica: Endpoint
    state: ReplicaState
    in_set: bool
    leaving: bool
    first: int
    last: int
    capacity: int
    problem: str


class LogStatus(NamedTuple):
    """What inspect_log() found. `writer` has the lease; it is empty if nobody has."""

    epoch: int
    writer: str
    first: int
    last: int
    free_space: int
    replicas: list[ReplicaStatus]


def in_batches(fetch: Callable[[int], tuple[list[Record], bool]], start: int) -> Iterator[Record]:
    at_end = False
    while not at_end:
        records, at_end = fetch(start)
        start += len(records)
        yield from records
