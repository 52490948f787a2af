# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the tests on disks share."""

import ctypes
import os
from pathlib import Path

from kselftest import machine
from memory.case import OnDemandCase
from rig.device import Span
from rig.filesystem import Filesystem, Setup
from rig.mapping import MIB, Piece
from rig.qp import PERSISTENT, Status
from rig.system import PARAMETERS, setting
from rig.volume import Volume, slice_of

# The least that each mkfs takes without complaint.
SIZES = {"ext3": 32 * MIB, "ext4": 32 * MIB, "xfs": 304 * MIB, "btrfs": 128 * MIB}
SLOT = 512 * MIB
# What the kernel says of a write that fails.
DISK_ERRORS = r"I/O error|EXT4-fs|XFS|BTRFS|writeback error|callbacks suppressed"

_libc = ctypes.CDLL(None)
_WAIT_WRITE_WAIT = 7


def write_back(path: str) -> bool:
    """As the kernel does in the background: no commit, and no flush of the disk's cache."""
    with open(path, "rb") as file:
        return not _libc.sync_file_range(file.fileno(), ctypes.c_long(0), ctypes.c_long(0),
                                         _WAIT_WRITE_WAIT)


def workers_in(function: str) -> int:
    """How many tasks are asleep inside a function of the kernel."""
    count = 0
    for process in filter(str.isdigit, os.listdir("/proc")):
        try:
            count += f" {function}+" in Path(f"/proc/{process}/stack").read_text()
        except OSError:
            pass  # It has ended.
    return count


class DiskCase(OnDemandCase):
    def setUp(self) -> None:
        self.disk = machine.disk()
        self.enterContext(setting(PARAMETERS / "disk_flush", "Y"))
        self._slots = 0

    def volume(self, size: int = 32 * MIB) -> Volume:
        self._slots += 1
        return self.own(slice_of(self.disk, f"part{self._slots}", (self._slots - 1) * SLOT, size))

    def filesystem(self, setup: Setup) -> Filesystem:
        return self.own(Filesystem(setup, self.volume(SIZES[setup.type]).path))

    def raw(self) -> tuple[Volume, Piece]:
        volume = self.volume()
        return volume, Piece(MIB, volume.path)

    def flush(self, span: Span) -> Status:
        """On a new connection."""
        requester, _ = self.pair()
        requester.flush(span, PERSISTENT)
        return requester.statuses()[0]
