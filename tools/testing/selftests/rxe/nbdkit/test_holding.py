# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An export is the only writer of its region, and ends if it cannot be sure of that."""

import json
import signal
import subprocess

import nbd
from kselftest.waiting import wait_until
from nbdkit.case import Case, kill


class Holding(Case):
    def setUp(self):
        super().setUp()
        self.server = self.serve_file()
        self.first = self.export(self.server, "force=false", "timeout=90")
        self.client = self.first.client()
        self.client.pwrite(b"first", 0, nbd.CMD_FLAG_FUA)

    def run_client(self, *command, stdin="other"):
        return subprocess.run(["rdma_flush_client", "-s", self.server.address, *command],
                              input=stdin, text=True, capture_output=True)

    def is_held(self):
        return bool(json.loads(self.run_client("info", "--json").stdout)["holder"])

    def assert_first_has_ended(self):
        wait_until(lambda: "this export has ended" in self.first.process.output())
        self.assertRaises(nbd.Error, self.client.pwrite, b"stale", 0)
        self.assertNotIn(b"stale", self.file.read_bytes())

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
