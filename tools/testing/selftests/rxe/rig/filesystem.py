# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A fresh filesystem, which must unmount at once and be clean afterwards."""

import mmap
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kselftest import machine
from kselftest.shell import run
from rig import spare
from rig.mapping import SYNCHRONOUS, Piece

_EXT = ["-qF", "-b", "4096", "-E", "nodiscard,lazy_journal_init=1"]
_MAKE = {"ext3": _EXT, "ext4": _EXT, "xfs": ["-qfK"], "btrfs": ["-qfK"]}
CHECK = {"ext3": ["e2fsck", "-fn"], "ext4": ["e2fsck", "-fn"], "xfs": ["xfs_repair", "-n"],
         "btrfs": ["btrfs", "check", "--check-data-csum"]}


@dataclass(frozen=True)
class Setup:
    type: str
    flags: int = mmap.MAP_SHARED
    provider: str = spare.NVDIMM
    options: str = "dax=always"

    def make_command(self) -> list[str]:
        without_reflink = self.type == "xfs" and "dax" in self.options
        return [f"mkfs.{self.type}", *_MAKE[self.type], *["-m", "reflink=0"] * without_reflink]


EXT4 = Setup("ext4")
EXT4_MAP_SYNC = Setup("ext4", SYNCHRONOUS)
EXT4_VIRTIO = Setup("ext4", provider=spare.VIRTIO)
EXT4_CACHED = Setup("ext4", options="defaults")
XFS = Setup("xfs")
XFS_MAP_SYNC = Setup("xfs", SYNCHRONOUS)
# No timer commits these while a test runs.
EXT4_DISK = Setup("ext4", options="commit=3600")
XFS_DISK = Setup("xfs", options="defaults")
BTRFS_DISK = Setup("btrfs", options="commit=300")


class LoopDisk:
    """An ordinary disk, for a filesystem with a page cache."""

    def __init__(self, folder: Path | str | None = None) -> None:
        machine.need_scratch()
        self._file = tempfile.NamedTemporaryFile(dir=folder)
        self.file = self._file.name
        self._file.truncate(64 << 20)
        run("modprobe", "loop")
        self.path = run("losetup", "--find", "--show", "--partscan", self.file).strip()

    def close(self) -> None:
        run("losetup", "--detach", self.path)
        self._file.close()


class Filesystem:
    def __init__(self, setup: Setup, disk: str | None = None, make: bool = True) -> None:
        self.setup = setup
        self.disk = disk or spare.disk(setup.provider)
        self.root = Path(tempfile.mkdtemp())
        if make:
            run(*setup.make_command(), self.disk, *(["32M"] if setup.type == "ext4" else []))
        if setup.type == "xfs":
            machine.expect_kernel_message(r"^XFS \([\w-]+\): .*EXPERIMENTAL")
        self._mount()

    def _mount(self) -> None:
        run("mount", "-t", self.setup.type, "-o", self.setup.options, self.disk, self.root)

    def remount(self) -> None:
        """Afterwards, whatever is read comes from the disk."""
        run("umount", self.root)
        self._mount()

    def sparse_file(self, size: int, name: str = "file") -> Piece:
        path = self.root / name
        path.touch()
        os.truncate(path, size)
        return Piece(size, str(path), flags=self.setup.flags)

    def unmount(self) -> None:
        if self.root.exists():
            run("umount", self.root)
            self.root.rmdir()

    def close(self) -> None:
        if self.root.exists():
            self.unmount()
            run(*CHECK[self.setup.type], self.disk)
