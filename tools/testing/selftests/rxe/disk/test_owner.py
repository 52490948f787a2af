# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the driver does to a file for a user is subject to that user's limits."""

import os

from disk.case import DiskCase
from faults.test_limits import NOBODY, Cgroup
from kselftest.shell import run
from rig import filesystem
from rig.filesystem import Filesystem
from rig.mapping import KIB, MIB
from rig.owner import Owner
from rig.qp import Qp, Settings, Status

CHUNK = 256 * KIB


class UsersFile(DiskCase):
    def serve(self, piece, prepare):
        self.requester = self.own(Qp(self.initiator))
        owner = self.own(Owner(self.target, [self.requester], piece, Settings(), prepare=prepare))
        return owner.spans[0]

    def fill_as_a_user(self, files):
        """Returns how much of a large, sparse file could be written."""
        piece = files.sparse_file(8 * MIB)
        os.chmod(files.root, 0o755)
        os.chown(piece.path, NOBODY, NOBODY)
        span = self.serve(piece, lambda: os.setuid(NOBODY))
        source = self.ram(CHUNK, device=self.initiator).whole
        for offset in range(0, piece.size, CHUNK):
            self.requester.write(source, span.part(offset, CHUNK))
            if self.requester.statuses() != [Status.SUCCESS]:
                return offset
        return piece.size

    def test_writes_leave_roots_reserve_alone(self):
        volume = self.volume()
        run(*filesystem.EXT4_DISK.make_command(), "-m", "50", volume.path)
        files = self.own(Filesystem(filesystem.EXT4_DISK, volume.path, make=False))
        share = os.statvfs(files.root)
        run("fallocate", "--length", share.f_bavail * share.f_frsize - 2 * MIB,
            files.root / "filler")
        self.assertAlmostEqual(self.fill_as_a_user(files), 2 * MIB, delta=CHUNK)

    def test_writes_stop_at_the_quota(self):
        volume = self.volume()
        run(*filesystem.EXT4_DISK.make_command(), "-O", "quota", volume.path)
        files = self.own(Filesystem(filesystem.Setup("ext4", options="usrquota"), volume.path,
                                    make=False))
        run("xfs_quota", "-x", "-f", "-c", f"limit bhard=2m {NOBODY}", files.root)
        self.assertAlmostEqual(self.fill_as_a_user(files), 2 * MIB, delta=CHUNK)

    def test_reading_pages_in_is_the_cgroups_io(self):
        cgroup = self.own(Cgroup())
        (cgroup.folder.parent / "cgroup.subtree_control").write_text("+io")
        self.addCleanup((cgroup.folder.parent / "cgroup.subtree_control").write_text, "-io")
        span = self.serve(self.raw()[1], cgroup.enter)
        self.requester.read(self.ram(CHUNK, device=self.initiator).whole, span.part(0, CHUNK))
        self.assert_succeed(self.requester)
        counts = (cgroup.folder / "io.stat").read_text().split()
        self.assertGreaterEqual(max((int(count.removeprefix("rbytes=")) for count in counts
                                     if count.startswith("rbytes=")), default=0), CHUNK)
