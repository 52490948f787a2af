# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Durable writes to another machine's memory over RDMA, and a replicated log on top of them.

    rflush.Connection("host").durable_write(0, b"data")

A Server offers a Memory. A Connection reads, writes and flushes it. A Log appends records to the
memory of several servers, and a LogReader reads one of them. Times are in seconds.
"""

from ._errors import (
    BadAddressError, ClosedError, DamagedError, DeniedError, DivergedError, Error,
    ForeignRegionError, InUseError, LogFullError, MemlockError, NewerVersionError,
    NoCoordinatorError, NoDeviceError, NoLogError, NotPersistentError, OutOfRangeError,
    PeerLostError, ProtocolError, ReadOnlyError, RefusedError, RemoteFailureError, ReplicaError,
    StaleWriterError, TimedOutError, UnsupportedError)
from ._native import (
    AppendTicket, AvailableLog, Connection, Coordinator, Log, LogFollower, LogReader, Memory,
    MemoryKind, Method, Placement, Registration, ReplicaState, Server, Ticket, __version__,
    adopt_log, compare_replicas, erase_log, etcd_coordinator, holds_log, inspect_log, move_log,
    parse_endpoint, request_trim)
from ._values import Address, Endpoint, LogStatus, Record, ReplicaReport, ReplicaStatus

__all__ = [
    "Address", "AppendTicket", "AvailableLog", "BadAddressError", "ClosedError", "Connection",
    "Coordinator", "DamagedError", "DeniedError", "DivergedError", "Endpoint", "Error",
    "ForeignRegionError", "InUseError", "Log", "LogFollower", "LogFullError", "LogReader",
    "LogStatus", "MemlockError", "Memory", "MemoryKind", "Method", "NewerVersionError",
    "NoCoordinatorError", "NoDeviceError", "NoLogError", "NotPersistentError", "OutOfRangeError",
    "PeerLostError", "Placement", "ProtocolError", "ReadOnlyError", "Record", "RefusedError",
    "Registration", "RemoteFailureError", "ReplicaError", "ReplicaReport", "ReplicaState",
    "ReplicaStatus", "Server", "StaleWriterError", "Ticket", "TimedOutError", "UnsupportedError",
    "__version__", "adopt_log", "compare_replicas", "erase_log", "etcd_coordinator", "holds_log",
    "inspect_log", "move_log", "parse_endpoint", "request_trim"]
