# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A guest that boots like a real machine, for tests of what must outlast a reboot."""

from collections.abc import Sequence
from pathlib import Path

from . import kernels, root
from .guest import BOOT_SECONDS, Guest, Pmem, Process
from .host import output


class Machine(Guest):
    """systemd is process 1, and the root keeps its changes, in `folder`, across a power cut.

    The harness runs nothing in it at boot: it has no driver, no address and none of the
    checkout's programs until a test installs them. The checkout is at /checkout.
    `disks` are /dev/vdd, /dev/vde and so on.
    """

    def __init__(self, name: str, folder: Path, disks: Sequence[Path] = (),
                 pmem: Sequence[Pmem] = ()) -> None:
        changes = folder / f"{name}-changes.img"
        output(["/sbin/mke2fs", "-q", "-t", "ext4", changes, "1G"])
        super().__init__(name, kernel=kernels.DEFAULT, driver=None, pmem=pmem,
                         disks=[changes, *disks],
                         kernel_args=["rxe_changes=/dev/vdc", "systemd.show_status=error"])

    def _configure(self) -> Process:
        self._environment["PATH"] = root.PATH
        return self._channel.boot

    def _await(self, configuration: Process) -> None:
        configuration.wait(BOOT_SECONDS)
        self.check_kernel_log()
