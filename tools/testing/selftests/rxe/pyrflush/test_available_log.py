# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The log that etcd coordinates, as Python sees it."""

import contextlib
import logging
import os
import select
import signal
import subprocess
import sys
import tempfile
import unittest

from kselftest import etcd, machine
from kselftest.waiting import wait_until
from pyrflush.case import HAVE_RFLUSH, MIB, Case, example_path

if HAVE_RFLUSH:
    import rflush

# A loaded machine must not pass for a failure.
PATIENT = {"lease": 60, "replica_timeout": 60}


class Etcd:
    """One for all the tests."""

    url: str


def setUpModule():
    machine.need_scratch()
    folder = unittest.enterModuleContext(tempfile.TemporaryDirectory(dir="/dev/shm"))
    [Etcd.url] = unittest.enterModuleContext(etcd.running(folder))


class PyAvailableLog(Case):
    def setUp(self):
        super().setUp()
        self.name = self.id().rpartition(".")[2][:40]
        self.coordinator = rflush.etcd_coordinator(self.name, [Etcd.url], timeout=30)

    def write(self, *replicas, **options):
        return self.enterContext(
            rflush.AvailableLog(self.coordinator, replicas, **{**PATIENT, **options}))

    def interrupt(self, function, *arguments):
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with self.assertRaises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            function(*arguments)

    def test_records_reach_a_follower(self):
        follower = rflush.LogFollower(self.coordinator)
        self.assertRaises(rflush.NoLogError, follower.read)
        self.assertFalse(follower.wait(1, timeout=0))
        log = self.write(replica := self.serve_file())
        self.assertEqual([log.append(b"one"), log.extend([b"two", bytearray(b"three")])], [1, 3])
        ticket = log.post_append(b"four")
        while log.progress() < ticket.sequence:
            select.select([log], [], [])
        self.assertTrue(log.done(ticket) and follower.wait(4))
        for reader in log, follower:
            self.assertEqual([record.data for record in reader.read(3)], [b"three", b"four"])
        log.trim(2)
        self.assertEqual((log.first, log.last, follower.first, follower.last, log.in_sync),
                         (2, 4, 2, 4, [replica]))
        self.assertRaises(rflush.LogFullError, log.append, bytes(MIB))

    def test_an_operator_inspects_trims_and_moves_it(self):
        machine.need_slow()
        log = self.write(old := self.serve_file("old"))
        log.extend([b"one", b"two"])
        for status in rflush.inspect_log(self.coordinator, **PATIENT), rflush.inspect_log([old]):
            self.assertEqual((status.epoch, status.first, status.last, status.free_space,
                              [(one.replica, one.state, one.last) for one in status.replicas]),
                             (log.epoch, 1, 2, log.free_space,
                              [(old, rflush.ReplicaState.IN_SYNC, 2)]))
        rflush.request_trim(self.coordinator, 2)
        rflush.move_log(self.coordinator, [new := self.serve_file("new")], **PATIENT)
        wait_until(lambda: (log.first, log.in_sync) == (2, [new]), "the trim and the move")

    def test_a_log_is_adopted_from_etcd_and_back(self):
        with self.write(replica := self.serve_file(), scrub_rate=0) as log:
            log.append(b"one")
        self.assertRaises(rflush.ForeignRegionError, rflush.Log, [replica])
        rflush.adopt_log([replica])
        with rflush.Log([replica]) as plain:
            plain.append(b"two")
        self.assertRaises(rflush.DivergedError, self.write)
        rflush.adopt_log(self.coordinator, [replica], **PATIENT)
        self.assertEqual(self.write().append(b"three"), 3)

    def test_a_standby_waits_for_ctrl_c_or_for_the_writer_to_close(self):
        first = self.write(self.serve_file())
        first.append(b"one")
        with self.assertLogs("rflush", logging.INFO) as notices:
            self.interrupt(self.write)
            standby = self.in_thread(self.write)
            wait_until(lambda: "standing by" in "".join(notices.output), "a notice")
        self.assertFalse(standby.done())
        first.close()
        self.assertEqual(standby.result().append(b"two"), 2)

    def test_waits_for_a_killed_replica_end_with_ctrl_c_and_with_close(self):
        doomed, address = self.serve_apart()
        log = self.write(address, replica_timeout=1)
        follower = rflush.LogFollower(self.coordinator)
        log.append(b"acknowledged")
        doomed.kill()
        doomed.wait()
        self.interrupt(log.append, b"never")
        self.interrupt(follower.wait, 2)
        self.assertFalse(log.wait(log.post_extend([b"nor this"]), timeout=0.01))
        wait_until(lambda: log.why_waiting, "a reason")
        others = [self.in_thread(log.append, b"nor this"), self.in_thread(follower.wait, 2)]
        self.interrupt(log.trim, 2)
        follower.close()
        for other in others:
            self.assertRaises(rflush.ClosedError, other.result)

    def test_a_child_leaves_its_parents_writer_alone(self):
        log = self.write(self.serve_file())
        log.append(b"one")
        if not (child := os.fork()):
            log.close()
            with contextlib.suppress(rflush.ClosedError):
                rflush.LogFollower(self.coordinator)
                os._exit(1)
            os._exit(0)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual([record.data for record in log.read(log.append(b"two"))], [b"two"])

    def test_the_example_writes_and_follows(self):
        machine.need_slow()
        follower = self.example("python/available_log.py", Etcd.url, self.name)
        said = subprocess.check_output(
            [sys.executable, example_path("python/available_log.py"), Etcd.url, self.name,
             str(self.serve_file())], input=b"one\ntwo\n")
        self.assertEqual(said, b"durable 1\ndurable 2\n")
        # The last record may not be announced until there is a writer again.
        self.write()
        follower.wait_until(lambda: "2: two" in follower.output(), "the follower")
