# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""watch, stop, report and cut, as a user meets them; and what explore refuses."""

import errno
import mmap
import os
import signal
import struct
import subprocess
from contextlib import closing

from pyverbs.enums import IBV_QPS_RESET

from disk.case import DiskCase
from kselftest import machine
from kselftest.shell import background, run
from kselftest.waiting import wait_until
from powercut.case import AT_RISK, OWNER_FILE, PERSISTED, WILL_STORE, WatchedCase, tell_driver
from rig import filesystem, spare
from rig.dax import Dax
from rig.device import Span
from rig.filesystem import Filesystem
from rig.mapping import KIB, MIB, map_range, view_of
from rig.owner import Owner
from rig.qp import GLOBAL, Qp, Settings, Status, join
from rig.system import PARAMETERS, setting

QUICK_TO_FAIL = Settings(timeout=10, retries=1)
NOBODY = 65534


class Report(WatchedCase):
    def setUp(self):
        self.region = self.durable()  # It exists before the watch does.
        super().setUp()
        self.requester, self.responder = self.pair()

    def test_an_update_is_named_until_it_is_flushed(self):
        span = self.put(self.requester, self.region, 1000, bytes(5000))
        self.assertEqual(self.at_risk("rkey", "pid", "offset", "length", "operation", "qp"),
                         [(span.rkey, os.getpid(), 1000, 5000, "WRITE", self.responder.number)])
        self.flush(self.requester, span)
        self.assertEqual(self.powercut("report")[-1]["used"], 0)

    def test_a_flush_that_came_close_is_named(self):
        other, other_end = self.pair()
        self.put(self.requester, self.region, 0, bytes(256))
        self.flush(self.requester, self.region.span(0, 128))
        self.flush(self.requester, self.put(self.requester, self.region, 512, bytes(8)), GLOBAL)
        self.flush(other, self.put(self.requester, self.region, 1024, bytes(8)))
        self.requester.atomic_write(self.region.span(2048, 8), bytes(8))
        self.requester.read(self.source.span(0, 8), self.region.span(2048, 8))
        self.assert_succeed(self.requester, 2)
        own = self.responder.number
        self.assertEqual(self.at_risk("offset", "length", "operation", "near_miss", "flush_qp"), [
            (128, 128, "WRITE", "another range", own), (512, 8, "WRITE", "global only", own),
            (1024, 8, "WRITE", "another QP", other_end.number),
            (2048, 8, "ATOMIC WRITE", "none", None)])

    def test_a_qp_that_is_connected_again_is_another_connection(self):
        span = self.put(self.requester, self.region, 0, b"old")
        for end in self.requester, self.responder:
            end.move_to(IBV_QPS_RESET)
        join(self.requester, self.responder)
        self.flush(self.requester, span)
        self.assertEqual(self.at_risk("offset"), [(0,)])

    def test_the_doctor_mentions_a_watch(self):
        self.assertIn("rflush-powercut is watching", run("rflush-doctor", machine.dax()))

    def test_updates_outlast_their_region(self):
        self.put(self.requester, self.region, 64, b"orphan")
        self.region.close()
        self.assertEqual(self.at_risk("offset", "gone"), [(64, True)])
        self.assertIn({"event": "unreachable", "bytes": 6}, self.cut())

    def test_ram_is_not_watched(self):
        self.put(self.requester, self.ram(), 0, b"volatile")
        self.assertEqual(self.powercut("report")[-1]["updated"], 0)

    def test_a_full_log_forgets_the_oldest_and_says_so(self):
        self.powercut("watch", "--limit", "64KiB")
        self.region.store(0, bytes(64 * KIB))
        self.put(self.requester, self.region, 0, b"x" * 64 * KIB)
        *risks, evicted, summary = self.powercut("report", status=AT_RISK)
        self.assertLessEqual(summary["used"], 64 * KIB)
        self.assertEqual([(risk["offset"], risk["offset"] + risk["length"]) for risk in risks],
                         [(evicted["bytes"], 64 * KIB)])
        self.cut()
        self.assertEqual(self.region.load(0, 64 * KIB).rstrip(b"\0"), b"x" * evicted["bytes"])

    def test_flushed_updates_take_no_room(self):
        self.powercut("watch", "--limit", "64K")
        self.put(self.requester, self.region, 0, b"early")
        for _ in range(50):
            self.flush(self.requester, self.put(self.requester, self.region, 4096, bytes(4096)))
        self.assertEqual(self.at_risk("offset", "length"), [(0, 5)])

    def test_a_long_listing_is_whole(self):
        for index in range(16):
            self.put(self.requester, self.region, index * 65 * KIB, bytes(64 * KIB))
        self.assertEqual(self.at_risk("offset", "length"),
                         [(index * 65 * KIB, 64 * KIB) for index in range(16)])

    def test_stopping_forgets(self):
        self.put(self.requester, self.region, 0, b"before")
        self.powercut("stop")
        self.put(self.requester, self.region, 0, b"between")
        self.powercut("watch")
        self.assertEqual(self.powercut("report")[-1]["updated"], 0)


class Cut(WatchedCase):
    def setUp(self):
        super().setUp()
        self.region = self.durable()
        self.region.store(0, bytes(4096))

    def test_old_connections_fall_silent_for_good_and_new_ones_work(self):
        pairs = [self.pair(QUICK_TO_FAIL) for _ in range(2)]
        self.cut()
        self.powercut("stop")
        with self.counting(sent_pkts=0):
            pairs[0][0].write(self.source.store(0, b"late"), self.region.span(0, 4))
            self.assertEqual(pairs[0][0].statuses(), [Status.RETRY_EXC_ERR])
            pairs[1][1].write(self.region.span(0, 4), self.source.span(0, 4))
            self.assertEqual(pairs[1][1].statuses(), [Status.RETRY_EXC_ERR])
        self.assertEqual(self.region.load(0, 4), bytes(4))
        self.put(self.pair()[0], self.region, 0, b"anew")

    def test_a_word_that_the_cpu_has_changed_is_left_alone(self):
        self.put(self.pair()[0], self.region, 0, b"r" * 24)
        self.region.store(10, b"cpu")
        self.cut()
        self.assertEqual(self.region.load(0, 24), bytes(8) + b"rrcpurrr" + bytes(8))

    def test_a_region_that_is_no_longer_mapped_does_not_stop_it(self):
        requester, other = self.pair()[0], self.durable(self.dax.chunk(1))
        self.put(requester, self.region, 0, b"older")
        self.put(requester, other, 0, b"newer")
        other.mapping.unmap()
        self.cut()
        self.assertEqual(self.region.load(0, 5), bytes(5))

    def test_it_needs_an_earlier_watch_and_root(self):
        self.put(self.pair()[0], self.region, 0, b"kept")
        refused = subprocess.run(["rflush-powercut", "cut", machine.device(), "--lose", "all"],
                                 user=NOBODY, capture_output=True, text=True)
        self.assertRegex(refused.stderr, "needs root")
        self.powercut("stop")
        self.assertIn("is not watched", self.powercut("cut", "--lose", "all", status=1)[0]["error"])
        self.assertEqual(self.region.load(0, 4), b"kept")


class Killing(WatchedCase):
    """This process has no persistent region, so it survives."""

    def test_the_owners_die_after_their_memory_is_rolled_back(self):
        file = mmap.mmap(os.open(machine.dax(), os.O_RDWR), 2 * MIB)
        file[:4] = b"once"
        requester = self.own(Qp(self.initiator))
        owner = self.own(Owner(self.target, [requester], self.dax.chunk(), Settings()))
        requester.write(self.source.store(0, b"gone"), owner.spans[0].part(0, 4))
        self.assert_succeed(requester)
        self.assertEqual(self.powercut("cut", "--lose", "all", "--kill")[-1]["killed"], 1)
        self.assertEqual(file[:4], b"once")
        self.assertEqual(self.powercut("report")[-1]["regions"], 0)

    def test_an_owner_that_has_run_another_program_is_not_written_to(self):
        if not (child := os.fork()):
            try:
                del self.initiator
                self.source = self.ram(device=self.initiator)
                self.put(self.pair()[0], self.durable(), 0, b"orphan")
                os.set_inheritable(self.target.context.cmd_fd, True)
                os.execlp("sleep", "sleep", "4322")
            finally:
                os._exit(1)
        self.addCleanup(os.kill, child, signal.SIGKILL)
        wait_until(lambda: not subprocess.call(["pgrep", "-fx", "sleep 4322"]), "the exec")
        self.assertEqual(self.at_risk("gone", "pid"), [(False, 0)])
        self.assertIn({"event": "unreachable", "bytes": 6}, self.cut())

    def test_a_killed_servers_client_hears_nothing(self):
        address = machine.address(machine.device())
        with background("rdma_flush_server", "-s", address, "-m", machine.dax()) as server:
            server.wait_until(lambda: "listening" in server.output(), "the server")
            client = ["rdma_flush_client", "-s", address, "--source",
                      machine.address(machine.peer_device())]
            run(*client, "erase", "--force")
            with subprocess.Popen([*client, "append"], text=True, stdin=subprocess.PIPE,
                                  stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as writer:
                print("one", file=writer.stdin, flush=True)
                while "acknowledged 1" not in (line := writer.stdout.readline()):
                    self.assertTrue(line)
                self.powercut("cut", "--lose", "all", "--kill")
                self.assertIn("stopped answering", writer.communicate("two\n")[0])
            self.assertEqual(server.popen.wait(), -signal.SIGKILL)

    def test_explore_refuses_a_workload_that_shows_nothing(self):
        for workload, reason, status in (("true", "updated no persistent memory", 4),
                                         ("echo oops; exit 3", "status 3.*\noops", 1),
                                         ("sleep 1000", "did not end", 1)):
            self.assertRegex(self.powercut("explore", "--run", workload, "--check", "true",
                                           "--timeout", 3, status=status)[0]["error"], reason)

    def test_explore_does_not_pass_what_it_could_not_lose(self):
        address = machine.address(machine.device())
        # A server that stops in order would sync its memory first.
        workload = (f"sh -c 'echo $$; exec rdma_flush_server -s {address} -m {machine.dax()}' | "
                    f"{{ read -r pid; read -r _; echo x | rdma_flush_client -s {address} --source "
                    f"{machine.address(machine.peer_device())} put --force --placement global -; "
                    "kill -KILL $pid; cat; }")
        events = self.powercut("explore", "--run", workload, "--check", "true", "--point", 99,
                               status=AT_RISK)
        self.assertEqual(events[-1], {"event": "unreachable", "bytes": 2})

    def test_an_interrupted_explore_leaves_nothing_behind(self):
        with background("rflush-powercut", "explore", machine.device(), "--run",
                        "timeout 4321 sleep 4321 & wait", "--check", "true") as explorer:
            def sleeps():
                return not subprocess.call(["pgrep", "-fx", "sleep 4321"])

            explorer.wait_until(sleeps, "the workload")
            self.assertIn("another", self.powercut("cut", "--lose", "all", status=1)[0]["error"])
            explorer.popen.send_signal(signal.SIGHUP)
            self.assertEqual(explorer.popen.wait(), 1)
            self.assertFalse(sleeps())
        self.put(self.pair()[0], self.ram(), 0, b"alive")


class OwnersWord(WatchedCase):
    def test_it_needs_no_privilege_and_counts_only_for_the_owner(self):
        region = self.durable()
        span = self.put(self.pair()[0], region, 0, b"data")
        if not (child := os.fork()):
            tell_driver(PERSISTED, span)
            os._exit(0)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(self.at_risk("offset"), [(0,)])
        os.seteuid(NOBODY)
        try:
            tell_driver(PERSISTED, span)
        finally:
            os.seteuid(0)
        self.powercut("report")

    def test_bad_reports_are_refused(self):
        for what, span, number in ((3, Span(0, 8, 0), errno.EINVAL),
                                   (WILL_STORE, Span(4, 8, 0), errno.EINVAL),
                                   (WILL_STORE, Span(8, 16, 0), errno.EINVAL),
                                   (WILL_STORE, Span(8, 8, 0), errno.EFAULT),
                                   (PERSISTED, Span(2**64 - 1, 2, 0), errno.EINVAL)):
            with self.assertRaises(OSError) as refusal:
                tell_driver(what, span)
            self.assertEqual(refusal.exception.errno, number)
        self.durable()
        tell_driver(PERSISTED, Span(0, 2**64 - 1, 0))

    def test_the_flag_shows_a_watch_and_cannot_be_written(self):
        with open(OWNER_FILE, "r+b", buffering=0) as file:
            with self.assertRaises(OSError):
                map_range(0, 4, mmap.PROT_WRITE, mmap.MAP_SHARED, file.fileno())
            flag = view_of(map_range(0, 4, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno()), 4)
        self.assertEqual(struct.unpack("I", flag), (1,))
        self.powercut("stop")
        self.assertEqual(struct.unpack("I", flag), (0,))


class MemoryKind(WatchedCase):
    def assert_only_the_unflushed_is_lost(self, region):
        requester, _ = self.pair()
        region.store(0, b"o" * 16 * KIB)
        self.flush(requester, self.put(requester, region, 0, b"f" * 8 * KIB))
        self.put(requester, region, 4 * KIB, b"u" * 8 * KIB)
        self.cut()
        self.assertEqual(region.load(0, 16 * KIB), b"f" * 8 * KIB + b"o" * 8 * KIB)


class OnDisk(MemoryKind, DiskCase):
    def setUp(self):
        DiskCase.setUp(self)
        MemoryKind.setUp(self)

    def test_a_block_device(self):
        self.assert_only_the_unflushed_is_lost(self.region_over(self.raw()[1]))

    def test_files_lose_it_on_the_disk_too(self):
        for setup in filesystem.EXT4_DISK, filesystem.XFS_DISK, filesystem.BTRFS_DISK:
            files = self.filesystem(setup)
            region = self.region_over(file := files.sparse_file(MIB))
            self.assert_only_the_unflushed_is_lost(region)
            region.mapping.unmap()
            files.remount()
            with open(file.path, "rb") as contents:
                self.assertEqual(contents.read(16 * KIB), b"f" * 8 * KIB + b"o" * 8 * KIB)


class OnSpare(MemoryKind):
    def test_dax_files(self):
        for setup in filesystem.EXT4, filesystem.XFS_MAP_SYNC, filesystem.EXT4_VIRTIO:
            with closing(Filesystem(setup)) as files:
                region = self.region_over(files.sparse_file(MIB))
                self.assert_only_the_unflushed_is_lost(region)
                region.mapping.unmap()

    def test_virtio_pmem(self):
        self.assert_only_the_unflushed_is_lost(self.durable(Dax(spare.dax(spare.VIRTIO)).chunk()))

    def test_memmap_once_it_is_trusted(self):
        with setting(PARAMETERS / "trust_memmap", "Y"):
            region = self.durable(Dax(spare.dax(spare.MEMMAP)).chunk())
        self.assert_only_the_unflushed_is_lost(region)
