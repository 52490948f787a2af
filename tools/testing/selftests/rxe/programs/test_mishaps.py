# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Slips, signals and closed outputs: the programs say what is true, and harm nothing."""

import fcntl
import json
import os
import signal
import subprocess

from kselftest import machine
from kselftest.waiting import wait_until
from test_programs import Case

PIECE = 512 << 10


class Started(Case):
    def start(self, *command, **options):
        process = self.stack.enter_context(subprocess.Popen(
            list(map(str, command)), **options,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)))
        self.stack.callback(process.kill)
        return process


class Refusals(Case):
    def test_the_benchmark_spares_an_ordinary_server(self):
        file = self.folder / "file"
        file.write_bytes(b"precious" * 8192)
        client = self.serve("-m", file)
        self.refused(7, "not a benchmark's target", "rflush-bench", *client[1:],
                     "--op", "write-send,read,append", "--size", 64, "--count", 1)
        self.assertTrue(file.read_bytes() == b"precious" * 8192)

    def test_a_server_that_cannot_start_leaves_its_file_as_it_was(self):
        old, new = self.folder / "old", self.folder / "new"
        old.write_bytes(b"contents")
        for file in old, new:
            self.refused(3, "does not have that address",
                         "rdma_flush_server", "-s", "203.0.113.9", "-m", file, "--size", "1M")
        self.assertEqual((old.read_bytes(), new.exists()), (b"contents", False))

    def test_get_spares_a_served_file(self):
        file = self.folder / "file"
        file.write_bytes(b"precious")
        self.refused(1, "locked", *self.serve("-m", file), "get", file)
        self.assertEqual(file.read_bytes(), b"precious")

    def test_the_true_cause_is_named(self):
        self.refused(2, "/dev/null: it is neither a regular file nor a device-DAX node",
                     "rdma_flush_server", "-s", self.address, "-m", "/dev/null")
        client = self.serve("-m", self.folder / "file", "--size", "4K")
        self.refused(4, r"flush to \S+ by the read-after-write method: its owner",
                     *client, "--method", "read-after-write", "put", "-")

    def test_the_owner_limits_messages(self):
        self.refused(3, "messages of up to 512 bytes", *self.serve("--max-message", 512), "info")

    def test_numbers_are_decimal(self):
        client = self.serve("--size", "1.5M", "--max-clients", "09")
        self.assertEqual(json.loads(self.server.output())["size"], 3 << 19)
        [got] = self.objects(*client, "get", "/dev/null", "--length", "010", "--offset", "0x10")
        self.assertEqual(got, {"offset": 16, "bytes": 10})
        self.refused(2, "--length.*whole number", *client, "get", "-", "--length", "1.1K")


class Output(Started):
    def test_the_server_outlives_a_reader_that_stalls_or_leaves(self):
        server = self.start("rdma_flush_server", "-s", self.address, "-p", 0, "--json",
                            stdout=subprocess.PIPE)
        client = ["rdma_flush_client", "-s", json.loads(server.stdout.readline())["address"],
                  "--method", "request", "--timeout", 10]
        size = fcntl.fcntl(server.stdout, fcntl.F_SETPIPE_SZ, 4096)
        with open(f"/proc/{server.pid}/fd/1", "wb") as same_pipe:
            same_pipe.write(bytes(size))
        self.run_program(*client)
        server.stdout.close()
        self.run_program(*client)
        self.assertIsNone(server.poll())

    def test_a_closed_output_does_not_become_the_served_file(self):
        file = self.folder / "file"
        file.write_bytes(bytes(4096))
        self.start("sh", "-c", 'exec "$@" >&-', "-",
                   "rdma_flush_server", "-s", self.address, "-p", 7474, "-m", file)
        wait_until(lambda: subprocess.call(
            ["rdma_flush_client", "-s", self.address, "-p", "7474", "info"]) == 0, "the server")
        self.assertEqual(file.read_bytes(), bytes(4096))


class Interruptions(Started):
    def interrupt(self, process):
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1].decode()
        self.assertEqual(process.returncode, -signal.SIGINT, said)
        return said

    def test_put_says_how_much_is_durable(self):
        file, data = self.folder / "file", os.urandom(2 * PIECE + (128 << 10))
        client = self.serve("-m", file, "--size", "2M")
        put = self.start(*client, "put", "-", stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        fcntl.fcntl(put.stdin, fcntl.F_SETPIPE_SZ, 4096)
        put.stdin.write(data)  # It takes the third piece only when the first is durable.
        put.stdin.flush()
        self.assertRegex(self.interrupt(put), f"interrupted: the first ({PIECE}|{2 * PIECE}) bytes "
                                              "at offset 0 are durable")
        self.assertTrue(file.read_bytes().startswith(data[:PIECE]))

    def test_get_leaves_the_old_file_and_no_other(self):
        client = self.serve("-m", self.folder / "file", "--size", "256M")
        place = self.folder / "copies"
        place.mkdir()
        copy = place / "copy"
        copy.write_bytes(b"old")
        get = self.start(*client, "get", copy, stderr=subprocess.PIPE)
        wait_until(lambda: any(path.stat().st_size >= PIECE for path in place.iterdir()))
        self.assertIn("interrupted: nothing was written", self.interrupt(get))
        self.assertEqual([path.read_bytes()[:9] for path in place.iterdir()], [b"old"])

    def test_get_keeps_links_and_modes(self):
        machine.need_slow()
        client = self.serve()
        file, link, twin = (self.folder / name for name in ("file", "link", "twin"))
        file.touch(0o640)
        link.symlink_to("file")
        self.run_program(*client, "get", link, "--length", 3)
        self.assertEqual((file.read_bytes(), file.stat().st_mode & 0o777), (bytes(3), 0o640))
        os.link(file, twin)
        self.run_program(*client, "get", twin, "--length", 2)
        self.assertEqual(file.read_bytes(), bytes(2))
