# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""After the server is lost, no write that may be gone is reported as flushed."""

import itertools
import signal
import time

import nbd
from kselftest import machine
from kselftest.waiting import wait_until
from nbdkit.case import MIB, Case, kill
from rig.volume import slice_of

# After so long without a request, the plugin looks for the server before it writes.
IDLE_SECONDS = 1.1


def finish(client, request):
    while not client.aio_command_completed(request):
        client.poll(-1)


class Losses(Case):
    def assert_ended(self, export, client):
        for request in client.flush, client.flush, lambda: client.pread(1, 0), export.client:
            self.assertRaises(nbd.Error, request)
        self.assertIn("writes that were not flushed may be gone", export.process.output())

    def test_a_restart_goes_unnoticed_if_all_was_flushed(self):
        server = self.serve_file()
        export = self.export(server, "timeout=90")
        client = export.client()
        client.pwrite(b"old", 0)
        client.flush()
        kill(server.process)
        time.sleep(IDLE_SECONDS)
        waiting = client.aio_pwrite(b"new", 3, flags=nbd.CMD_FLAG_FUA)
        wait_until(lambda: "connecting again" in export.process.output())
        self.serve_file(at=server.address)
        finish(client, waiting)
        self.assertEqual(client.pread(6, 0), b"oldnew")

    def test_an_unflushed_write_ends_the_export_for_all_clients(self):
        server = self.serve_file()
        export = self.export(server)
        writer, other = export.client(), export.client()
        writer.pwrite(b"at risk", 0)
        kill(server.process)
        self.serve_file(at=server.address)
        self.assertRaises(nbd.Error, other.pread, 1, 0)
        self.assert_ended(export, other)
        self.assertEqual(self.export(server).client().get_size(), MIB)

    def test_a_killed_server_is_named_as_the_cause(self):
        for _ in range(3):
            server = self.serve_file("8M")
            export = self.export(server)
            client = export.client()
            with self.assertRaises(nbd.Error):
                for page in itertools.count():
                    client.pwrite(b"x" * 4096, page % 2048 * 4096)
                    if page == 8:
                        server.process.popen.kill()
            self.assertRegex(export.process.output(), "server (has ended|is ending)|it has ended")
            self.assertNotIn("space", export.process.output())
            server.process.popen.wait()

    def test_a_blank_region_is_not_taken_for_the_old_one(self):
        server = self.serve_file()
        export = self.export(server, "timeout=90")
        client = export.client()
        client.pwrite(b"\0\0precious", 0)
        client.pwrite(b"wiped", 512)
        client.zero(512, 512, nbd.CMD_FLAG_FUA)
        client.flush()
        kill(server.process)
        blank = self.serve("-m", self.folder / "blank", "--size", MIB, at=server.address)
        found = bytearray(8)
        waiting = client.aio_pread(found, 2)
        wait_until(lambda: "contents have changed" in export.process.output() or client.poll(0))
        self.assertIn("contents have changed", export.process.output())
        kill(blank.process)
        self.serve_file(at=server.address)
        finish(client, waiting)
        self.assertEqual(found, b"precious")

    def test_an_export_that_has_only_read_knows_its_region_too(self):
        self.file.write_bytes(b"precious")
        server = self.serve_file()
        export = self.export(server, "timeout=90")
        client = export.client()
        self.assertEqual(client.pread(8, 0), b"precious")
        kill(server.process)
        self.serve("-m", self.folder / "blank", "--size", MIB, at=server.address)
        waiting = client.aio_pread(bytearray(8), 0)
        wait_until(lambda: "contents have changed" in export.process.output() or client.poll(0))
        self.assertFalse(client.aio_command_completed(waiting))

    def test_no_request_waits_for_ever(self):
        machine.need_slow()
        server = self.serve_file()
        export = self.export(server, "timeout=10", "method=request")
        client = export.client()
        kill(server.process)
        self.assertRaises(nbd.Error, client.pread, 1, 0)
        client.flush()
        server = self.serve_file(at=server.address)
        time.sleep(IDLE_SECONDS)
        client.pwrite(b"at risk", 0)
        server.process.popen.send_signal(signal.SIGSTOP)
        self.assert_ended(export, client)
        self.assertIn("has not answered for 10 s", export.process.output())

    def test_a_failed_write_back_is_never_forgotten(self):
        machine.expect_kernel_message("I/O error|buffer_io_error")
        volume = slice_of(machine.disk(), "nbd", 0, MIB)
        self.addCleanup(volume.close)
        server = self.serve("-m", volume.path)
        for flags in 0, nbd.CMD_FLAG_FUA:
            export = self.export(server)
            client = export.client()
            with volume.failing(), self.assertRaises(nbd.Error):
                client.pwrite(b"doomed", 0, flags)
                client.flush()
            kill(server.process)
            server = self.serve("-m", volume.path, at=server.address)
            self.assert_ended(export, client)
