# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""tools/examples/python and tools/examples/pyverbs."""

import os
import signal
import subprocess
import sys

from kselftest import machine
from pyrflush.case import HAVE_RFLUSH, MIB, Case, example_path
from rig.system import PARAMETERS, setting

if HAVE_RFLUSH:
    import rflush


class DiskCase(Case):
    def allow_disks(self):
        machine.need_scratch()
        machine.need_our_driver("stock cannot flush a file")
        self.enterContext(setting(PARAMETERS / "disk_flush", "Y"))


class PyExamples(Case):
    def test_durable_write_and_echo_server(self):
        server = self.example("python/echo_server.py", self.host, file := self.folder / "file")
        server.wait_until(lambda: "listening" in server.output(), "the server")
        self.assertIn("durable", self.example("python/durable_write.py", self.host).finish())
        self.assertEqual(file.read_bytes()[:23], b"hello, persistent world")
        client = self.connect(self.host)
        client.send(b"echo")
        self.assertEqual(client.receive(), b"echo")
        server.popen.send_signal(signal.SIGINT)
        server.finish()

    def test_asyncio_writes(self):
        output = self.example("python/asyncio_writes.py", str(self.serve_file())).finish()
        self.assertEqual(output.count("is durable"), 16)
        self.assertEqual(memoryview(self.memory)[:16 * 4096:4096], bytes(range(16)))

    def test_replicated_log(self):
        (doomed, address), survivor = self.serve_apart("a"), self.serve_file("b")
        rflush.Log([address, survivor]).append(b"old")
        with subprocess.Popen([sys.executable, example_path("python/replicated_log.py"),
                               str(address), str(survivor)], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, text=True, bufsize=1) as writer:
            writer.stdin.write("both\n")
            self.assertEqual([writer.stdout.readline() for _ in range(2)],
                             ["replayed 1: old\n", "durable 2\n"])
            doomed.kill()
            doomed.wait()
            self.assertEqual(writer.communicate("one\n")[0], "durable 3\n")
        self.assertEqual([record.data for record in rflush.LogReader(survivor).read()],
                         [b"old", b"both", b"one"])


class PyverbsExample(DiskCase):
    def store(self, path):
        machine.need_our_driver("stock does not count its flushes")
        flushes = machine.counter(machine.peer_device(), "flush_persistent")
        server = self.example("pyverbs/persistent_flush.py", "server", self.host, path)
        server.wait_until(lambda: "listening" in server.output(), "the server")
        text = os.urandom(8).hex()
        self.assertEqual(
            self.example("pyverbs/persistent_flush.py", "client", self.host, text).finish(),
            "16 bytes are durable\n")
        server.finish()
        self.assertEqual(machine.counter(machine.peer_device(), "flush_persistent"), flushes + 1)
        self.assertEqual(memoryview(rflush.Memory.map(path, 2 * MIB))[:16], text.encode())

    def test_on_dax(self):
        self.store(machine.dax())

    def test_on_a_file_over_ipv6(self):
        machine.need_slow()
        self.allow_disks()
        self.host = machine.address(machine.peer_device(), 6)
        (self.folder / "file").write_bytes(bytes(2 * MIB))
        self.store(self.folder / "file")


class PytestFixture(DiskCase):
    def pytest(self, bug, *options):
        self.allow_disks()
        os.environ.update(ADDRESS=self.host, STORE=str(self.folder / "store"), BUG=bug)
        process = self.python("-m", "pytest", "-c", os.devnull, "-p", "no:cacheprovider", "-q",
                              "--tb=short", *options, example_path("python/test_note.py"))
        process.popen.wait()
        return process.output()

    def test_a_forgotten_flush_is_caught(self):
        output = self.pytest("--forget-flush", "--powercut-device", machine.peer_device())
        for expected in ("3 failed", "at risk: 5 bytes at offset 64 of store",
                         "lost: 5 bytes at offset 64 of store", "replay: rflush-powercut explore"):
            self.assertIn(expected, output)

    def test_a_program_that_flushes_passes(self):
        machine.need_slow()
        self.assertIn("3 passed", self.pytest("", "--powercut-device", machine.peer_device()))

    def test_nothing_is_cut_unless_a_device_is_named(self):
        machine.need_slow()
        self.assertIn("3 skipped", self.pytest(""))
