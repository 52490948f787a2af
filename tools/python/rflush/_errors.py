# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The exceptions: a class for each cause in include/rflush/error.hpp."""

import functools
from typing import Any

from ._values import Endpoint

_BY_CODE: dict[int, type["Error"]] = {}


class Error(Exception):
    """A failure with a cause of the library's own. One with an errno value is an OSError."""

    def __init_subclass__(cls, errc: int | None = None) -> None:
        super().__init_subclass__()
        if errc is not None:
            _BY_CODE[errc] = cls


class ClosedError(Error, ValueError):
    """The object was used after close(), or in a child of fork()."""


class ReplicaError(Error):
    """One replica of a log failed. The exception is also an instance of its cause's class."""

    replica: Endpoint


class NoDeviceError(Error, errc=1):
    """There is no RDMA device, or none that has or reaches the address."""


class BadAddressError(Error, errc=2):
    """The host name does not resolve, or the address cannot be used."""


class RefusedError(Error, ConnectionRefusedError, errc=3):
    """Nothing listens on the port, or the server turned the client away."""


class TimedOutError(Error, TimeoutError, errc=4):
    """The peer did not answer in time."""


class PeerLostError(Error, ConnectionError, errc=5):
    """The connection is gone."""


class ProtocolError(Error, errc=6):
    """The peer does not speak this protocol."""


class NotPersistentError(Error, errc=7):
    """The memory would not survive a power cut."""


class UnsupportedError(Error, errc=8):
    """The guarantee or the method that was asked for is not available."""


class OutOfRangeError(Error, ValueError, errc=9):
    """A range or a size exceeds the region, the buffer or a limit."""


class MemlockError(Error, errc=10):
    """RLIMIT_MEMLOCK is too low."""


class RemoteFailureError(Error, errc=11):
    """The server could not carry out the request."""


class LogFullError(Error, errc=12):
    """The records do not fit until the log is trimmed."""


class StaleWriterError(Error, errc=13):
    """A writer with a higher epoch has taken over."""


class ForeignRegionError(Error, errc=14):
    """The region holds something other than this log."""


class DamagedError(Error, errc=15):
    """A checksum does not match."""


class NewerVersionError(Error, errc=16):
    """The format or the protocol is newer than this library."""


class DivergedError(Error, errc=17):
    """Two copies of a log hold different records under one number."""


class ReadOnlyError(Error, errc=18):
    """The server offers its region only for reading at this address."""


class NoCoordinatorError(Error, errc=19):
    """etcd does not answer, or has no quorum."""


class NoLogError(Error, errc=20):
    """The coordinator knows no log of that name."""


class DeniedError(RefusedError, errc=21):
    """The server does not admit this address, or wants another key."""


class InUseError(Error, errc=22):
    """Another client holds the region, or stands in the way of holding it."""


@functools.cache
def _replica_class(cause: type[Exception]) -> type[ReplicaError]:
    def reduce(self: ReplicaError) -> tuple[Any, ...]:
        """pickle cannot find this class by its name."""
        return _at_replica, (cause(*self.args), self.replica), self.__dict__

    bases = (ReplicaError,) if cause is Error else (ReplicaError, cause)
    return type(f"Replica{cause.__name__}", bases, {"__module__": __name__, "__reduce__": reduce})


def _at_replica(cause: Exception, replica: Endpoint) -> ReplicaError:
    kind: type = type(cause)
    error = _replica_class(kind)(*cause.args)
    error.replica = replica
    return error


def exception_for(code: int, is_errno: bool, message: str, replica: Endpoint | None) -> Exception:
    cause = OSError(code, message) if is_errno else _BY_CODE.get(code, Error)(message)
    return _at_replica(cause, replica) if replica else cause
