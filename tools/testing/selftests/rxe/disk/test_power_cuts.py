# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a FLUSH acknowledged is there when the disk keeps only what it was told to flush."""

import fcntl
import os
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path

from disk.case import DISK_ERRORS, SIZES, DiskCase, write_back
from disk.recorder import Recorder
from kselftest import machine
from kselftest.shell import run
from rig import filesystem
from rig.device import Access, Region
from rig.filesystem import Filesystem
from rig.mapping import KIB, MIB, Mapping, Piece
from rig.qp import GLOBAL, PERSISTENT, WHOLE_REGION, Settings, Status
from rig.system import setting
from rig.volume import slice_of

SIZE = MIB
WRITERS = 4
LONGEST = 12 * KIB
# The region starts inside a page, and its mapping inside the file.
FILE_OFFSET, START = 64 * KIB, 1000
FREEZE, THAW = 0xc0045877, 0xc0045878
MADV_PAGEOUT = 21


class RawDevice(DiskCase):
    setup = None

    def setUp(self):
        super().setUp()
        size = SIZES[self.setup.type] if self.setup else 2 * SIZE
        self.recorder = self.own(Recorder(self.volume(size), self.volume(256 * MIB),
                                          self.setup.make_command() if self.setup else []))
        # Above the recorder, which would record even a write that failed.
        self.top = self.own(slice_of(self.recorder.volume.path, "top", 0, size))
        self.files, self.path = None, self.top.path
        if self.setup:
            run("modprobe", "loop")
            self.files = self.own(Filesystem(self.setup, self.top.path, make=False))
            # Nothing has synced the file, nor its name.
            self.path = self.files.sparse_file(2 * SIZE).path
        self.mapping = Mapping([Piece(SIZE, self.path, FILE_OFFSET)])
        self.addCleanup(self.mapping.close)
        self.region = self.register()
        self.model = bytearray(self.region.whole.length)
        self.promises = {}
        self.source = self.ram(WRITERS * LONGEST, device=self.initiator)

    def register(self):
        return self.own(Region(self.target, self.mapping, Access.DURABLE | self.paging, START))

    def post_write(self, requester, lane=0, lanes=1, region=None):
        """Somewhere in that share of the region."""
        share = len(self.model) // lanes
        data = self.random.randbytes(self.random.randint(1, LONGEST))
        offset = lane * share + self.random.randrange(share - len(data))
        span = (region or self.region).span(offset, len(data))
        self.model[offset:offset + len(data)] = data
        requester.write(self.source.store(lane * LONGEST, data), span)
        return span

    def acknowledged(self):
        """A FLUSH has covered every write so far."""
        name = f"flush{len(self.promises)}"
        self.recorder.mark(name)
        self.promises[name] = bytes(self.model)

    def recover(self, image):
        if not self.setup:
            return os.pread(image.fileno(), SIZE, FILE_OFFSET)[START:]
        with tempfile.TemporaryDirectory() as root:
            run("mount", "-t", self.setup.type, "-o", "loop", image.name, root)
            try:
                file = Path(root, "file")
                contents = file.read_bytes() if file.exists() else b""
            finally:
                run("umount", root)
        run(*filesystem.CHECK[self.setup.type], image.name)
        return contents[FILE_OFFSET:][START:SIZE]

    def broken_promises(self):
        self.mapping.unmap()
        if self.files:
            self.files.unmount()
        self.top.close()
        self.recorder.close()
        broken = []
        for name in self.recorder.replay():
            if name in self.promises:
                with self.recorder.image() as image:
                    if self.recover(image) != self.promises.pop(name):
                        broken.append(name)
        self.assertEqual(list(self.promises), [], "the log lacks marks")
        return broken

    def assert_promises_kept(self):
        broken = self.broken_promises()
        self.assertFalse(broken, f"a power cut loses data after {len(broken)} acknowledgements")

    def write_and_flush_together(self, requesters):
        for lane, requester in enumerate(requesters):
            with requester.batch():
                requester.flush(self.post_write(requester, lane, len(requesters)), PERSISTENT)
        for requester in requesters:
            self.assert_succeed(requester, 2)

    def requesters(self):
        return [self.pair(Settings(timeout=18))[0] for _ in range(WRITERS)]

    def test_each_flush_is_kept(self):
        requesters = self.requesters()
        for turn in range(24 if machine.is_slow() or not self.setup else 3):
            if turn % 3 == 0:
                self.write_and_flush_together(requesters[:1])
            elif turn % 3 == 1:
                self.write_and_flush_together(requesters)
            else:
                for lane in range(WRITERS):
                    self.post_write(requesters[0], lane, WRITERS)
                requesters[0].flush(self.region.span(0, 0), PERSISTENT, WHOLE_REGION)
                self.assert_succeed(requesters[0], WRITERS + 1)
            self.acknowledged()
        self.assert_promises_kept()

    def test_a_global_flush_keeps_nothing(self):
        """So the recorder's power cuts do lose data, even what has been written back."""
        if self.setup:
            machine.need_slow()
        requester, _ = self.pair()
        self.write_and_flush_together([requester])
        self.acknowledged()
        requester.flush(self.post_write(requester), GLOBAL)
        self.assert_succeed(requester, 2)
        self.assertTrue(write_back(self.path))
        self.acknowledged()
        self.assertEqual(self.broken_promises(), ["flush1"])

    def harass(self, stop):
        file = os.open(self.path, os.O_RDWR)
        while not stop.is_set():
            write_back(self.path)
            self.mapping.advise(MADV_PAGEOUT)
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
            if self.files:
                os.ftruncate(file, FILE_OFFSET + SIZE)
                os.ftruncate(file, 2 * SIZE)
            self.harassments += 1
            if self.files and self.harassments % 4 == 0:
                fcntl.ioctl(file, FREEZE)
                fcntl.ioctl(file, THAW)
        os.close(file)

    @contextmanager
    def harassed(self):
        stop = threading.Event()
        thread = threading.Thread(target=self.harass, args=[stop])
        thread.start()
        try:
            yield thread
        finally:
            stop.set()
            thread.join()

    def test_write_back_reclaim_truncation_and_freezing_lose_nothing(self):
        requesters = self.requesters()
        self.harassments = 0
        for _ in range(6 if machine.is_slow() else 1):
            goal = self.harassments + 12
            with self.harassed() as thread:
                while self.harassments < goal:
                    self.assertTrue(thread.is_alive())
                    self.write_and_flush_together(requesters)
            self.acknowledged()
        self.assert_promises_kept()

    def test_a_failed_write_back_is_never_acknowledged(self):
        machine.expect_kernel_message(DISK_ERRORS)
        # The kernel's own write-back could clean the page early, or fail on btrfs's metadata.
        self.enterContext(setting(Path("/proc/sys/vm/dirty_writeback_centisecs"), "360000"))
        if self.setup and self.setup.type == "xfs":
            run("modprobe", "xfs")
            self.enterContext(setting(Path("/proc/sys/fs/xfs/xfssyncd_centisecs"), "360000"))
        requester, _ = self.pair()
        self.write_and_flush_together([requester])
        self.acknowledged()
        other = self.register()
        span = self.post_write(requester)
        self.assert_succeed(requester)
        with self.top.failing():
            self.assertFalse(write_back(self.path))
        # The page is clean now, and the kernel has reported the error.
        statuses = [self.flush(span), self.flush(span), self.flush(other.whole)]
        if Status.SUCCESS in statuses:
            self.acknowledged()
        else:
            with closing(self.register()) as again:
                source = self.ram(SIZE, device=self.initiator).store(0, bytes(self.model))
                requester.write(source, again.whole)
                requester.flush(again.whole, PERSISTENT)
                self.assert_succeed(requester, 2)
            self.acknowledged()
            statuses.append(self.flush(span))
        self.assert_promises_kept()
        self.assertEqual(set(statuses), {Status.REM_OP_ERR})


class Ext4Cut(RawDevice):
    setup = filesystem.EXT4_DISK


class XfsCut(RawDevice):
    setup = filesystem.XFS_DISK


class BtrfsCut(RawDevice):
    setup = filesystem.BTRFS_DISK
