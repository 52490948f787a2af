# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An export is the only writer of its region, and ends if it cannot be sure of that."""

import json
import signal
import subprocess

import nbd
from kselftest.waiting import wait_until
from nbdkit.case import MIB, Case, kill


class Held(Case):
    def start(self, at=None):
        return self.serve_file(at=at)

    def setUp(self):
        super().setUp()
        self.server = self.start()
        self.first = self.export(self.server, "force=false", "timeout=90")
        self.client = self.first.client()
        self.client.pwrite(b"first", 0, nbd.CMD_FLAG_FUA)

    def run_client(self, *command, stdin="other"):
        return subprocess.run(["rdma_flush_client", "-s", self.server.address, *command],
                              input=stdin, text=True, capture_output=True)

    def info(self):
        return json.loads(self.run_client("info", "--json").stdout)

    def is_held(self):
        return bool(self.info()["holder"])

    def assert_first_has_ended(self):
        self.assert_ends(self.first, "another client may have written")
        self.assertRaises(nbd.Error, self.client.pwrite, b"stale", 0)
        self.assertNotIn(b"stale", self.file.read_bytes())


class Holding(Held):
    def test_info_names_the_holder_and_counts_the_clients(self):
        self.export(self.server, "readonly=true").client()
        wait_until(lambda: self.info()["clients"] == 2, "two clients")
        self.assertRegex(self.run_client("info").stdout,
                         r"held by a client at [\d.]+;.*; \d other clients\n")

    def test_other_writers_are_refused_and_readers_are_not(self):
        self.assert_refused("holds the region.*force=true", self.server.address)
        for command in ["put", "-"], ["append"], ["erase", "--force"]:
            refused = self.run_client(*command)
            self.assertEqual(refused.returncode, 7, refused)
            self.assertIn("holds the region", refused.stderr)
        too_long = self.run_client("put", "--force", "/bin/bash", "--offset", "1M")
        self.assertEqual(too_long.returncode, 5)
        self.assertEqual(self.run_client("get", "-", "--length", "5").stdout, "first")
        self.assertEqual(self.export(self.server, "readonly=true").client().pread(5, 0), b"first")
        self.client.pwrite(b"still", 0, nbd.CMD_FLAG_FUA)

    def test_an_export_without_clients_holds_its_region_until_it_dies(self):
        self.client.shutdown()
        self.assertTrue(self.is_held())
        kill(self.first.process)
        self.export(self.server, "force=false").client().pwrite(b"next", 0)

    def test_a_forced_export_fences_the_first_for_good(self):
        second = self.export(self.server)
        second.client().pwrite(b"second", 4096, nbd.CMD_FLAG_FUA)
        kill(second.process)
        self.assert_first_has_ended()

    def test_a_forced_put_is_noticed_even_after_it_has_left(self):
        self.first.process.popen.send_signal(signal.SIGSTOP)
        self.assertEqual(self.run_client("put", "--force", "-", "--offset", "4K").returncode, 0)
        self.first.process.popen.send_signal(signal.SIGCONT)
        self.assert_first_has_ended()

    def test_an_idle_export_holds_its_region_again_after_a_restart(self):
        kill(self.server.process)
        self.server = self.serve_file(at=self.server.address)
        wait_until(self.is_held)
        self.client.pwrite(b"again", 0, nbd.CMD_FLAG_FUA)

    def test_a_put_that_comes_first_after_a_restart_is_noticed(self):
        self.first.process.popen.send_signal(signal.SIGSTOP)
        kill(self.server.process)
        self.server = self.start(self.server.address)
        self.assertEqual(self.run_client("put", "-", "--offset", "4K").returncode, 0)
        self.first.process.popen.send_signal(signal.SIGCONT)
        self.assert_first_has_ended()


class Remembering(Held):
    """A server with a state file knows the holder after a restart."""

    def start(self, at=None, grace=600):
        return self.serve("-m", self.file, "--size", MIB, "--state", self.folder / "state",
                          "--grace", grace, at=at)

    def restart(self, end=signal.SIGKILL, grace=600):
        self.server.process.popen.send_signal(end)
        self.server.process.popen.wait()
        self.server = self.start(self.server.address, grace)

    def test_the_region_is_kept_for_its_holder(self):
        holder = self.info()["holder"]
        self.first.process.popen.send_signal(signal.SIGSTOP)
        for end in signal.SIGKILL, signal.SIGTERM:
            self.restart(end)
            self.assertIn(f"{holder} holds the region", self.run_client("put", "-").stderr)
        self.assert_refused("holds the region", self.server.address)
        self.first.process.popen.send_signal(signal.SIGCONT)
        self.assertEqual(self.client.pread(5, 0), b"first")

    def test_but_not_for_one_that_has_left(self):
        kill(self.first.process)
        wait_until(lambda: not self.is_held())
        self.restart()
        self.assertEqual(self.run_client("put", "-").returncode, 0)

    def test_a_put_after_the_grace_and_between_two_restarts_is_noticed(self):
        self.first.process.popen.send_signal(signal.SIGSTOP)
        self.restart(grace=1)
        wait_until(lambda: self.run_client("put", "-", "--offset", "4K").returncode == 0, "a put")
        self.restart()
        self.first.process.popen.send_signal(signal.SIGCONT)
        self.assert_first_has_ended()
