# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""After the server is lost, no write that may be gone is reported as flushed."""

import os
import signal
import subprocess

import nbd
from kselftest import machine
from kselftest.waiting import wait_until
from nbdkit.case import MIB, Case, finish, kill
from rig.volume import slice_of

BLOCK = 4096


class Losses(Case):
    def restart_with(self, server, contents):
        """As if the server had lost power, and its file then held that."""
        kill(server.process)
        self.file.write_bytes(contents)
        return self.serve_file(len(contents), at=server.address)

    def test_a_restart_goes_unnoticed_if_all_was_flushed(self):
        server = self.serve_file()
        export = self.export(server, "timeout=90")
        client = export.client()
        client.pwrite(b"old", 0)
        client.flush()
        kill(server.process)
        waiting = client.aio_pwrite(b"new", 3, flags=nbd.CMD_FLAG_FUA)
        wait_until(lambda: "connecting again" in export.process.output())
        self.serve_file(at=server.address)
        finish(client, waiting)
        self.assertEqual(client.pread(6, 0), b"oldnew")

    def test_unflushed_writes_are_sent_again_in_order(self):
        server = self.serve_file()
        export = self.export(server)
        writer, other = export.client(), export.client()
        writer.pwrite(b"flushed", 0, nbd.CMD_FLAG_FUA)
        large = os.urandom(200_001)
        for data, offset in (b"at risk", 2), (large, BLOCK), (b"RISK", 5):
            writer.pwrite(data, offset)
        # Some bytes of the first write have reached the disk, on top of the flushed one.
        self.restart_with(server, b"flashed".ljust(MIB, b"\0"))
        self.assertEqual(other.pread(9, 0), b"flat RISK")
        self.assertTrue(self.file.read_bytes()[BLOCK:].startswith(large))
        wait_until(lambda: "sent 6 unflushed writes again" in export.process.output())

    def test_a_killed_server_is_named_as_the_cause(self):
        for _ in range(3):
            server = self.serve_file("8M")
            export = self.export(server)
            client = export.client()
            for page in range(64):
                client.aio_pwrite(b"x" * BLOCK, page * BLOCK)
            client.poll(-1)
            kill(server.process)
            wait_until(lambda: "connecting again" in export.process.output())
            self.assertRegex(export.process.output(), "server (has ended|is ending)|it has ended")
            self.assertNotIn("space", export.process.output())
            kill(export.process)

    def test_a_blank_region_is_not_taken_for_the_old_one(self):
        server = self.serve_file()
        export = self.export(server)
        client = export.client()
        client.pwrite(b"\0\0precious", 0)
        client.pwrite(b"wiped", 512)
        for sector in range(1, 40):
            client.zero(512, 512 * sector)
        client.flush()
        server = self.restart_with(server, self.file.read_bytes())
        self.assertEqual(client.pread(8, 2), b"precious")
        client.pwrite(b"unflushed", BLOCK)
        self.restart_with(server, bytes(MIB))
        self.assertRaises(nbd.Error, client.flush)
        self.assert_ends(export, "contents have changed")
        self.assertTrue(self.file.read_bytes() == bytes(MIB))

    def test_an_old_copy_is_noticed_even_where_writes_are_to_be_sent_again(self):
        server = self.serve_file()
        export = self.export(server)
        client = export.client()
        # A database appends to its log like this, and writes the whole page each time.
        pages = [(b"record" * count).ljust(BLOCK, b"\0") for count in (200, 201, 202)]
        client.pwrite(pages[0], 0, nbd.CMD_FLAG_FUA)
        backup = self.file.read_bytes()
        client.pwrite(pages[1], 0, nbd.CMD_FLAG_FUA)
        client.pwrite(pages[2], 0)
        self.restart_with(server, backup)
        self.assertRaises(nbd.Error, client.flush)
        self.assert_ends(export, "contents have changed")

    def test_an_export_that_has_only_read_knows_its_region_too(self):
        self.file.write_bytes(b"precious")
        server = self.serve_file()
        export = self.export(server)
        self.assertEqual(export.client().pread(8, 0), b"precious")
        self.restart_with(server, bytes(MIB))
        self.assert_ends(export, "contents have changed")

    def test_a_region_of_another_size_ends_the_export(self):
        server = self.serve_file()
        export = self.export(server)
        export.client()
        self.restart_with(server, bytes(2 * MIB))
        self.assert_ends(export, "size or its guarantees have changed")

    def test_requests_wait_only_so_long_and_their_writes_are_kept(self):
        server = self.serve_file()
        export = self.export(server, "reconnect=1")
        client = export.client()
        client.pwrite(b"at risk", 0)
        kill(server.process)
        self.assertRaises(nbd.Error, client.flush)
        self.assertIn("lost for more than reconnect=1 s", export.process.output())
        self.restart_with(server, bytes(MIB))
        wait_until(lambda: "is back" in export.process.output())
        self.assertEqual(client.pread(7, 0), b"at risk")

    def test_no_request_waits_for_ever(self):
        machine.need_slow()
        server = self.serve_file()
        export = self.export(server, "timeout=10", "method=request")
        client = export.client()
        kill(server.process)
        self.assertRaises(nbd.Error, client.pread, 1, 0)
        client.flush()
        server = self.serve_file(at=server.address)
        wait_until(lambda: "is back" in export.process.output())
        client.pwrite(b"at risk", 0)
        server.process.popen.send_signal(signal.SIGSTOP)
        for _ in range(2):
            self.assertRaises(nbd.Error, client.flush)
        self.assertIn("has not answered for 10 s", export.process.output())

    def test_a_failed_write_back_is_never_forgotten(self):
        machine.expect_kernel_message("I/O error|buffer_io_error")
        volume = slice_of(machine.disk(), "nbd", 0, MIB)
        self.addCleanup(volume.close)
        server = self.serve("-m", volume.path)
        for flags in 0, nbd.CMD_FLAG_FUA:
            export = self.export(server, "reconnect=2")
            client, data = export.client(), os.urandom(BLOCK)
            with volume.failing(), self.assertRaises(nbd.Error):
                client.pwrite(data, 0, flags)
                client.flush()
            self.assertRaises(nbd.Error, client.flush)
            kill(server.process)
            server = self.serve("-m", volume.path, at=server.address)
            wait_until(lambda: "is back" in export.process.output())
            client.flush()
            self.assertTrue(data == subprocess.check_output(
                ["dd", f"if={volume.path}", "iflag=direct", "bs=4K", "count=1", "status=none"]))
            kill(export.process)
