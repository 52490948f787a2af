# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Durable writes to another machine's memory over RDMA, and a replicated log on top of them.

    rflush.Connection("host").durable_write(0, b"data")

A Server offers a Memory. A Connection reads, writes and flushes it. A Log appends records to the
memory of several servers, and a LogReader reads one of them. Times are in seconds.
"""

from ._errors import (
    BadAddressError, ClosedError, DamagedError, DivergedError, Error, ForeignRegionError,
    LogFullError, MemlockError, NewerVersionError, NoCoordinatorError, NoDeviceError, NoLogError,
    NotPersistentError, OutOfRangeError, PeerLostError, ProtocolError, ReadOnlyError, RefusedError,
    RemoteFailureError, ReplicaError, StaleWriterError, TimedOutError, UnsupportedError)
from ._native import (
    Connection, Log, LogReader, Memory, MemoryKind, Method, Placement, Registration, Server, Ticket,
    __version__, compare_replicas, erase_log, holds_log, parse_endpoint)
from ._values import Address, Endpoint, Record, ReplicaReport

__all__ = [
    "Address", "BadAddressError", "ClosedError", "Connection", "DamagedError", "DivergedError",
    "Endpoint", "Error", "ForeignRegionError", "Log", "LogFullError", "LogReader", "MemlockError",
    "Memory", "MemoryKind", "Method", "NewerVersionError", "NoCoordinatorError", "NoDeviceError",
    "NoLogError", "NotPersistentError", "OutOfRangeError", "PeerLostError", "Placement",
    "ProtocolError", "ReadOnlyError", "Record", "RefusedError", "Registration",
    "RemoteFailureError", "ReplicaError", "ReplicaReport", "Server", "StaleWriterError", "Ticket",
    "TimedOutError", "UnsupportedError", "__version__", "compare_replicas", "erase_log",
    "holds_log", "parse_endpoint"]
