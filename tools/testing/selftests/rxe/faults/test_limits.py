# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a stalled file, a user or a peer can make the driver hold, and whom that holds up."""

import mmap
import os
from contextlib import contextmanager
from pathlib import Path

from kselftest import machine
from kselftest.shell import run
from kselftest.waiting import IS_DEBUG_KERNEL, wait_until
from rig.case import Case
from rig.filesystem import EXT4_CACHED, Filesystem, LoopDisk
from rig.mapping import KIB, MIB, Piece
from rig.owner import Owner
from rig.qp import PERSISTENT, Qp, Settings
from rig.system import available_memory

NOBODY = 65534


class FrozenFile(Case):
    def setUp(self):
        machine.need_scratch()
        self.files = self.own(Filesystem(EXT4_CACHED, self.own(LoopDisk()).path))

    def connect(self, count, size, timeout, **options):
        self.size = size
        self.file = self.files.sparse_file(16 * MIB)
        os.chmod(self.files.root, 0o755)
        os.chmod(self.file.path, 0o666)
        self.data = self.random.randbytes(size)
        self.source = self.ram(size, device=self.initiator).store(0, self.data)
        self.requesters = [self.own(Qp(self.initiator, 2)) for _ in range(count)]
        # The RNR timer is 82 ms, so that an emulator keeps up with all the retries.
        settings = Settings(timeout=timeout, rnr_timer=26,
                            mtu=self.target.context.query_port(1).active_mtu)
        self.owner = self.own(Owner(self.target, self.requesters, self.file, settings, **options))

    @contextmanager
    def stalled(self, first=lambda: None):
        """Each QP's WRITE waits for the filesystem. Afterwards all must succeed."""
        run("fsfreeze", "--freeze", self.files.root)
        try:
            first()
            for i, requester in enumerate(self.requesters):
                region = self.owner.spans[i % len(self.owner.spans)]
                requester.write(self.source, region.part(i * self.size % region.length, self.size))
            yield
            self.assertEqual([wc.status for qp in self.requesters for wc in qp.poll()], [])
        finally:
            run("fsfreeze", "--unfreeze", self.files.root)
        for requester in self.requesters:
            self.assert_succeed(requester)
        written = min(len(self.requesters), self.file.size // self.size)
        with open(self.file.path, "rb") as file:
            self.assertTrue(file.read(written * self.size) == self.data * written)

    def assert_others_go_on(self):
        region = self.durable()
        requester, responder = self.pair()
        requester.flush(region.span(0, MIB), PERSISTENT)
        self.assert_succeed(requester)
        requester.flush(region.span(0, MIB), PERSISTENT)
        responder.close()

    def test_retransmissions_are_not_kept(self):
        # With the checkers on, a guest cannot keep up with the retries of many.
        count = 16 if os.path.exists("/proc/lockdep") else 128
        self.connect(count, 64 * KIB, timeout=18)
        before, naks = available_memory(), self.initiator.counters("rcvd_rnr_err")
        tries = 16 * count
        with self.stalled():
            wait_until(lambda: (self.initiator.counters("rcvd_rnr_err") - naks).total() > tries,
                       "each QP to try many times")
            held = before - available_memory()
        print(f"{held / MIB:.1f} MiB held")
        self.assertLess(held, 24 * MIB)

    def test_a_device_drops_what_it_has_no_room_for_and_asks_again(self):
        # With no time-out, only the responder can bring a dropped packet back.
        self.connect(400, 256 * KIB, timeout=0)
        before, dropped = available_memory(), self.target.counters("backlog_drops")
        with self.stalled():
            wait_until(lambda: self.target.counters("backlog_drops") - dropped, "a drop")
            self.assert_others_go_on()
            held = before - available_memory()
        print(f"{held / MIB:.1f} MiB held")
        # The debug kernel's red zones and records more than double what each packet takes.
        overhead = 2 if IS_DEBUG_KERNEL else 1
        self.assertLess(held, 48 * MIB * overhead)

    def test_it_also_asks_again_for_what_came_after_it_was_full(self):
        self.connect(200, 256 * KIB, timeout=0)
        late = self.requesters.pop(0)
        span = self.owner.spans[0].part(self.file.size - self.size, self.size)
        with self.stalled(first=lambda: late.write(self.source.part(0, 8), span.part(0, 8))):
            late.write(self.source, span)
        self.assert_succeed(late, 2)

    def test_any_number_of_qps_on_one_region_hold_up_no_other(self):
        self.connect(600, 64, timeout=0)
        with self.stalled():
            self.assert_others_go_on()

    def test_any_number_of_regions_hold_up_no_other_user(self):
        self.connect(600, 64, timeout=0, regions=600, prepare=lambda: os.setuid(NOBODY))
        with self.stalled():
            self.assert_others_go_on()


class Cgroup:
    def __init__(self):
        machine.need_scratch()
        root = Path("/sys/fs/cgroup")
        if not (root / "cgroup.procs").exists():
            run("mount", "-t", "cgroup2", "none", root)
        (root / "cgroup.subtree_control").write_text("+memory")
        self.folder = root / "rxe-selftest"
        self.folder.mkdir()

    def enter(self):
        (self.folder / "cgroup.procs").write_text("0")

    def charged(self):
        return int((self.folder / "memory.current").read_text())

    def close(self):
        self.folder.rmdir()


class PageTable(Case):
    def test_it_is_charged_to_the_owner_and_freed_with_the_mapping(self):
        count, stride = 800, 2 * MIB
        cgroup = self.own(Cgroup())
        requester = self.own(Qp(self.initiator))
        owner = self.own(Owner(self.target, [requester], Piece(count * stride), Settings(),
                               prepare=cgroup.enter))
        word = self.ram(device=self.initiator).span(0, 8)
        before = cgroup.charged()
        for i in range(count):
            requester.read(word, owner.spans[0].part(i * stride, 8))
            self.assert_succeed(requester)
        # For each READ, a page of the process's own table and a page of the driver's.
        tables = 2 * count * mmap.PAGESIZE
        self.assertGreater(cgroup.charged() - before, 0.9 * tables)
        owner.unmap()
        wait_until(lambda: cgroup.charged() - before < 0.2 * tables, "the tables to be freed")
