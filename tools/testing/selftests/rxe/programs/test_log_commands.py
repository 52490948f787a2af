# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The client's commands for a log: what they refuse, and what a refusal leaves behind."""

import subprocess

from test_programs import Case

CLIENT = "rdma_flush_client"


class LogCommands(Case):
    def replica(self, name, size="64K"):
        return self.serve("-m", self.folder / name, "--size", size)[1:]

    def append(self, replicas, text):
        self.run_program(CLIENT, *replicas, "append", stdin=text)

    def test_replicas_that_were_written_apart_are_refused_until_one_is_erased(self):
        a, b = self.replica("a"), self.replica("b")
        self.append(a + b, b"one\n")
        self.append(a, b"to a\n")
        self.append(b, b"to b\n")
        for command in ("append", "verify"):
            self.refused(6, "diverged by record 2.*erase --force", CLIENT, *a, *b, command)
        self.run_program(CLIENT, *b, "erase", "--force")
        self.append(a + b, b"three\n")
        self.assertEqual(self.run_program(CLIENT, *b, "read").stdout, b"one\nto a\nthree\n")

    def test_verify_tells_a_replica_that_is_behind_from_one_that_differs(self):
        a, b = self.replica("a"), self.replica("b")
        self.append(a + b, b"one\n")
        self.append(a, b"to a\n")
        self.assertEqual(self.objects(CLIENT, *a, *b, "verify"),
                         [{"server": a[1], "first": 1, "last": 2, "behind": 0},
                          {"server": b[1], "first": 1, "last": 1, "behind": 1}])
        self.run_program(CLIENT, *b, "append", "--epoch", 9, stdin=b"to b\n")
        self.refused(6, "diverged by record 2", CLIENT, *a, *b, "verify")

    def test_histories_without_an_epoch_in_common_have_diverged_too(self):
        a, b = self.replica("a"), self.replica("b")
        for replicas, text in (a + b, b"1"), (a, b"to a"), (b, b""), (b, b"to b"):
            self.append(replicas, text)
        before = self.contents()
        self.refused(6, "diverged by record 2", CLIENT, *a, *b, "append")
        self.assertTrue(self.contents() == before, "a region changed")

    def test_a_refused_command_leaves_the_writer_alone(self):
        a, small = self.replica("a"), self.replica("small", "8K")
        (self.folder / "long").write_bytes(bytes(70000))
        with subprocess.Popen([CLIENT, *a, "append"], text=True, bufsize=1,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
            self.assertIn("epoch 1", writer.stdout.readline())
            writer.stdin.write("x" * 5000 + "\n")
            self.assertEqual(writer.stdout.readline(), "acknowledged 1\n")
            for status, message, command in [
                    (5, "ends at record 1", [*a, "trim", 1000]),
                    (1, "Is a directory", [*a, "append", self.folder]),
                    (5, "has room for 4096; offer a larger", [*a, *small, "append"]),
                    (5, "does not grow", [*a, "append", self.folder / "long"]),
                    (7, "blank", [*small, "trim", 1])]:
                with self.subTest(message):
                    before = self.contents()
                    self.refused(status, message, CLIENT, *command)
                    self.assertTrue(self.contents() == before, "a region changed")
            self.assertEqual(writer.communicate("two\n")[0], "acknowledged 2\n")

    def contents(self):
        return [file.read_bytes() for file in sorted(self.folder.iterdir())]

    def test_numbers_are_decimal(self):
        host, port = self.replica("a")[1].rsplit(":", 1)
        client = [CLIENT, "-s", host, "-p", f"0{port}"]
        (self.folder / "lines").write_text("x\n" * 11)
        self.assertEqual(
            self.objects(*client, "append", self.folder / "lines", "--epoch", "010",
                         "--batch", "010"),
            [{"epoch": 10, "next": 1}, {"acknowledged": 10}, {"acknowledged": 11}])
        self.assertEqual(self.objects(*client, "read", "--from", "010")[0]["sequence"], 10)
        self.assertEqual(self.objects(*client, "trim", "010"), [{"first": 10, "last": 11}])
        self.refused(2, "number of seconds", *client, "--timeout", "nan")

    def test_info_shows_the_log_and_each_replica(self):
        a, b = self.replica("a"), self.replica("b")
        self.append(a + b, b"one\n")
        self.append(a, b"two\n")
        capacity = 60 << 10
        log = {"epoch": 2, "first": 1, "last": 2, "free": capacity - 64}
        [alone] = self.objects(CLIENT, *a, "info")
        self.assertEqual(alone, alone | log | {"size": 64 << 10, "log": True, "state": "in sync"})
        lines = self.run_program(CLIENT, *a, *b, "info").stdout.decode().splitlines()
        self.assertRegex(lines[0], "^65536 bytes, holding a log; global flush")
        self.assertEqual(lines[1:], [
            f"epoch 2; has records 1 to 2; {log['free']} bytes free",
            f"{a[1]}: in sync; has records 1 to 2; capacity {capacity} bytes",
            f"{b[1]}: behind; has records 1 to 1; capacity {capacity} bytes"])

    def test_info_still_describes_a_region_whose_log_is_damaged(self):
        a = self.replica("a")
        self.append(a, b"one\n")
        self.run_program(CLIENT, *a, "put", "-", "--force", "--offset", 4096, stdin=b"damage")
        [found] = self.objects(CLIENT, *a, "info")
        self.assertEqual((found["log"], found["state"]), (True, "unusable"))
