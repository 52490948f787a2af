# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The programs, run as a new user would run them."""

import contextlib
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from kselftest import machine, shell

WITHOUT_MEMLOCK = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"]


class Case(unittest.TestCase):
    def setUp(self):
        machine.need_program("rdma_flush_client", "rflush (make install-tools)")
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self.address = machine.address(machine.peer_device())

    def serve(self, *options, port=0):
        server = self.stack.enter_context(shell.background(
            "rdma_flush_server", "-s", self.address, "-p", port, "--json", *options))
        server.wait_until(lambda: "\n" in server.output(), "the server")
        self.server = server
        return ["rdma_flush_client", "-s", json.loads(server.output().splitlines()[0])["address"]]

    def run_program(self, *command, status=0, stdin=b""):
        done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True)
        self.assertEqual(done.returncode, status, done)
        return done

    def objects(self, *command, **options):
        output = self.run_program(*command, "--json", **options).stdout
        return [json.loads(line) for line in output.splitlines()]

    def refused(self, status, message, *command, **options):
        text = self.run_program(*command, status=status, **options).stderr.decode()
        self.assertRegex(text, message)
        self.assertEqual(text.count("\n"), 1, text)


class Programs(Case):
    def test_two_options_are_enough(self):
        with shell.background("rdma_flush_server", "-s", self.address, "-p", 7472) as server:
            server.wait_until(lambda: "listening" in server.output(), "the server")
            self.assertIn("not persistent",
                          shell.run("rdma_flush_client", "-s", self.address, "-p", 7472))
            server.popen.terminate()
            server.finish()

    def test_a_file_goes_there_and_back(self):
        client = self.serve("-m", machine.dax(), "--size", "2MiB")
        data, source, copy = os.urandom(1_100_001), self.folder / "a $b", self.folder / "copy"
        source.write_bytes(data)
        [put] = self.objects(*client, "put", source, "--offset", "4K", "--force")
        self.assertEqual((put["bytes"], put["placement"]), (len(data), "persistent"))
        self.run_program(*client, "get", copy, "--offset", 4096, "--length", len(data))
        self.assertTrue(copy.read_bytes() == data)
        self.run_program(*client, "put", "-", "--selectivity", "region", "--force",
                         "--offset", 604096, stdin=bytes([data[600000] ^ 1]))
        self.refused(6, "offset 600000 ", *client, "verify", source, "--offset", "4k")

    def test_lines_become_records(self):
        client = self.serve("-m", self.folder / "a", "--size", "64K")
        second = self.serve("-m", self.folder / "b", "--size", "64K")
        acknowledged = self.objects(*client, *second[1:], "append", "--batch", 2,
                                    stdin='one\r\n\n{"é}\nlast'.encode())
        self.assertEqual(acknowledged[-1], {"acknowledged": 4})
        self.refused(7, "holds a log; --force", *second, "put", "-", stdin=b"x")
        self.run_program(*second)
        self.assertEqual([one["data"] for one in self.objects(*second, "read")],
                         ["one", "", '{"é}', "last"])

    def test_the_benchmark_verifies_every_operation(self):
        operations = ["write-send", "write", "read", "send", "append", "tcp"]
        rows = self.objects("rflush-bench", "--local", "-s", self.address, "-p", 0, "--overwrite",
                            machine.dax(), "--op", ",".join(operations), "--size", "2K",
                            "--depth", 4, "--count", 20)
        self.assertEqual([row["op"] for row in rows], operations)

    def test_the_benchmark_reports_cpu_time(self):
        result, cpu = self.objects("rflush-bench", "--local", "-s", self.address, "-p", 0, "--op",
                                   "write", "--size", "64K", "--count", 1000, "--busy")
        self.assertGreater(cpu["busy_ns_per_op"], 0)
        self.assertLess(cpu["busy_ns_per_op"], result["ns_per_op"] * os.cpu_count())


class Mistakes(Case):
    def test_wrong_addresses(self):
        self.refused(3, "no rflush server listens there; check the port",
                     "rdma_flush_client", "-s", self.address, "-p", 9)
        self.refused(3, "loopback.*rdma link", "rdma_flush_client", "-s", "localhost")
        self.refused(3, "does not have that address", "rdma_flush_server", "-s", "203.0.113.9")
        self.refused(2, "--port.*--help", "rdma_flush_client", "-s", self.address, "-p", 70000)

    def test_ram_as_persistent_and_a_file_too_large(self):
        self.refused(4, "ordinary RAM; use .*ndctl",
                     "rdma_flush_server", "-s", self.address, "--persistent")
        client = self.serve("--size", "4K")
        self.refused(4, "volatile memory.*--placement global", *client, "put", __file__)
        self.refused(5, "larger --size", *client, "put", __file__, "--placement", "global")
        self.assertEqual(self.run_program(*client, "get", "-").stdout, bytes(4096))

    def test_a_low_memlock_limit(self):
        if machine.driver() != machine.OURS:
            machine.expect_kernel_message("reg_user_mr")
        self.refused(5, "memlock limit .* 64 KiB.*prlimit",
                     *WITHOUT_MEMLOCK[:None if os.geteuid() == 0 else 2],
                     "rdma_flush_server", "-s", self.address)

    def test_no_device(self):
        machine.need_scratch()
        hidden = ["unshare", "-m", "sh", "-c",
                  'mount -t tmpfs none /dev/infiniband && exec "$@"', "-"]
        self.refused(3, "no RDMA device; add one with 'sudo rdma link add",
                     *hidden, "rdma_flush_client", "-s", self.address)
        findings = self.objects(*hidden, "rflush-doctor", "--client", status=4)
        self.assertIn("rdma link add", " ".join(one.get("fix", "") for one in findings))


class Doctor(Case):
    def test_it_agrees_with_the_server(self):
        self.serve("-m", machine.dax(), "--size", "2M")
        native = json.loads(self.server.output())["persistent"] == "native"
        healthy = 0 if machine.driver() == machine.OURS else 1
        *findings, verdict = self.objects("rflush-doctor", machine.dax(),
                                          status=healthy if native else 4)
        self.assertEqual(verdict, {"can_send": native, "can_serve": native})
        self.assertRegex(" ".join(one["text"] for one in findings),
                         f"{self.address}.*--allow.*--key-file")

    def test_it_refuses_ram(self):
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
            file.truncate(4096)
            *findings, _ = self.objects("rflush-doctor", file.name, status=4)
        self.assertIn("ordinary RAM", findings[-1]["text"])
        self.assertIn("ndctl", findings[-1]["fix"])


class Examples(Case):
    def setUp(self):
        super().setUp()
        machine.need_program("example_commit", "the examples, by building tools/")

    def test_writes_and_commits(self):
        file, endpoint = self.folder / "file", f"{self.address}:7473"
        with shell.background("example_echo_server", endpoint, file) as server:
            server.wait_until(lambda: "listening" in server.output(), "the server")
            shell.run("example_commit", endpoint, "first")
            self.assertIn("2 replaces 'first'", shell.run("example_commit", endpoint, "second"))
            self.assertIn("durable", shell.run("example_durable_write", endpoint))
        self.assertTrue(file.read_bytes().startswith(b"hello, persistent world"))

    def test_the_log_outlives_a_replica(self):
        replicas = [self.serve("-m", self.folder / name, "--size", "64K")[-1] for name in "ab"]
        with subprocess.Popen(["example_replicated_log", *replicas], text=True, bufsize=1,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
            writer.stdin.write("one\n")
            self.assertEqual(writer.stdout.readline(), "durable 1\n")
            self.server.popen.kill()
            self.server.popen.wait()
            self.assertEqual(writer.communicate("two\n")[0], "durable 2\n")
        self.assertEqual(self.run_program("example_replicated_log", replicas[0]).stdout,
                         b"replayed 1: one\nreplayed 2: two\n")
