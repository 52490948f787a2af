# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The client carries records of any content and size, and saves them before it erases a log."""

import base64
import contextlib
import json
import os
import pty
import subprocess
import tty

from kselftest import machine
from test_programs import Case

CLIENT = "rdma_flush_client"
TEXTS = ["", "a\nb\ufffdc", "ends in CR\r", '\x1b[2J\x00\x7f\x9b"\\\t', "é€😀", "\n" * 60_000]
# Stray bytes, a character cut short, an overlong one, a surrogate, and one above U+10FFFF.
NOT_UTF8 = [b"a\nb\xffc", b"a\nb\xfec", b"\x9b", b"\xe2\x82", b"\xc0\x80", b"\xed\xa0\x80",
            b"\xf4\x90\x80\x80", bytes(range(256)) * 401]
RECORDS = [*(text.encode() for text in TEXTS), *NOT_UTF8]


def in_base64(records: list[bytes]) -> bytes:
    return b"".join(base64.b64encode(record) + b"\n" for record in records)


class RecordsCase(Case):
    def log_of(self, records: list[bytes]) -> list[str]:
        client = self.serve("-m", self.folder / "region", "--size", "1M")
        self.run_program(*client, "append", "--base64", stdin=in_base64(records))
        return client

    def read(self, client: list[str], *options: str) -> bytes:
        return self.run_program(*client, "read", *options).stdout


class Records(RecordsCase):
    def test_base64_and_a_pipe_carry_every_byte(self) -> None:
        client = self.log_of(RECORDS)
        self.assertTrue(self.read(client, "--base64") == in_base64(RECORDS))
        self.assertTrue(self.read(client) == b"".join(record + b"\n" for record in RECORDS))

    def test_json_loses_nothing(self) -> None:
        client = self.serve("-m", self.folder / "region", "--size", "1M")
        self.run_program(*client, "append", stdin=b"\xff\n\xfe\n")
        self.assertEqual([one.get("base64") for one in self.objects(*client, "read")],
                         ["/w==", "/g=="])
        self.run_program(*client, "append", "--base64", stdin=in_base64(RECORDS))
        found = self.objects(*client, "read", "--from", 3)
        self.assertTrue([one["data"] for one in found[:len(TEXTS)]] == TEXTS)
        self.assertTrue([base64.b64decode(one["base64"]) for one in found[len(TEXTS):]] == NOT_UTF8)
        self.assertEqual(self.objects(*client, "read", "--base64")[2],
                         {"sequence": 3, "epoch": 2, "base64": ""})

    def on_terminal(self, *command: str) -> bytes:
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        tty.setraw(theirs)
        shown = b""
        with subprocess.Popen(command, stdout=theirs) as program:
            os.close(theirs)
            with contextlib.suppress(OSError):  # A terminal ends with EIO.
                while piece := os.read(ours, 4096):
                    shown += piece
        self.assertEqual(program.returncode, 0)
        return shown

    def test_no_control_code_reaches_a_terminal(self) -> None:
        client = self.serve("-m", self.folder / "region", "--size", "1M")
        text = "\x1b[2J\r\x7f\x9b\\é"
        self.run_program(*client, "append", stdin=text.encode() + b"\n\x9b\n")
        self.assertEqual(self.on_terminal(*client, "read").decode(errors="replace").split("\n"),
                         [r"\x1b[2J\x0d\x7f\xc2\x9b\\é", r"\x9b", ""])
        line = self.on_terminal(*client, "read", "--json").decode().split("\n")[0]
        self.assertTrue(line.isprintable(), line)
        self.assertEqual(json.loads(line)["data"], text)

    def test_a_line_that_is_not_base64_is_refused(self) -> None:
        client = self.log_of([b"one"])
        for line in (b"YQ", b"YQ==YQ==", b"Y Q==", b"YQ==\0", b"YWJ\xff", b"YWJ\0"):
            with self.subTest(line):
                self.refused(2, "line 2 of the standard input: it is not base64",
                             *client, "append", "--base64", stdin=b"YQ==\n" + line + b"\n")
        self.assertEqual(self.read(client), b"one\n")

    def test_a_long_record_is_in_memory_once(self) -> None:
        size = 100 << 20
        client = self.serve("-m", machine.dax(), "--size", size + (2 << 20))
        self.run_program(*client, "erase", "--force")
        self.addCleanup(self.run_program, *client, "erase", "--force")
        piece = b"0123456789abcde " * 65536
        with subprocess.Popen([*client, "append"], stdin=subprocess.PIPE) as writer:
            assert writer.stdin
            writer.stdin.writelines([piece] * 100)
        self.assertEqual(writer.returncode, 0)
        for options, length in [([], size + 1),
                                (["--json"], size + len('{"sequence":1,"epoch":1,"data":""}\n')),
                                (["--base64"], (size + 2) // 3 * 4 + 1)]:
            with self.subTest(options), subprocess.Popen([*client, "read", *options],
                                                         stdout=subprocess.PIPE) as reader:
                assert reader.stdout
                self.assertEqual(sum(map(len, iter(reader.stdout.read1, b""))), length)
                peak = os.wait4(reader.pid, 0)[2].ru_maxrss << 10
                print(f"read {options} took {peak >> 20} MiB")
                self.assertLess(peak, size * 1.5)


class SavingErase(RecordsCase):
    def test_the_saved_records_can_be_appended_again(self) -> None:
        client, saved = self.log_of([b"trimmed", *RECORDS]), self.folder / "saved"
        self.run_program(*client, "trim", 2)
        self.assertEqual(
            self.objects(*client, "erase", "--force", "--save", saved),
            [{"erased": True, "first": 2, "last": len(RECORDS) + 1, "saved": len(RECORDS)}])
        self.assertTrue(saved.read_bytes() == in_base64(RECORDS))
        self.refused(7, "blank", *client, "read")
        self.run_program(*client, "append", "--base64", saved)
        self.assertTrue(self.read(client, "--base64") == in_base64(RECORDS))

    def check_refused(self, status: int, message: str, *command: object) -> None:
        def files() -> dict[str, bytes]:
            return {file.name: file.read_bytes() for file in self.folder.iterdir()}
        before = files()
        self.refused(status, message, *command)
        self.assertTrue(files() == before, "a file has changed")

    def test_nothing_is_erased_if_the_file_cannot_be_saved(self) -> None:
        erase = [*self.log_of(RECORDS), "erase", "--force", "--save"]
        (self.folder / "taken").write_text("precious")
        self.check_refused(1, "it exists.*nothing was erased", *erase, self.folder / "taken")
        self.check_refused(1, "No such file.*nothing was erased", *erase, self.folder / "no/folder")
        self.check_refused(4, "in RAM.*nothing was erased", *erase, f"/dev/shm/{self.folder.name}")
        self.check_refused(1, "too large.*nothing was erased",
                           "prlimit", "--fsize=1000", *erase, self.folder / "saved")

    def test_a_damaged_replica_is_kept_and_the_refusal_says_how_to_copy_it(self) -> None:
        client = self.log_of([b"one", b"second record"])
        offset = (self.folder / "region").read_bytes().index(b"second record")
        self.run_program(*client, "put", "-", "--force", "--offset", offset, stdin=b"damage")
        self.check_refused(6, "record 2 is damaged.*nothing was erased.*'get FILE'",
                           *client, "erase", "--force", "--save", self.folder / "saved")
        self.assertEqual(self.run_program(*client, "read", "--base64", status=6).stdout, b"b25l\n")

    def test_a_writer_that_could_add_unsaved_records_is_left_alone(self) -> None:
        client = self.log_of([b"one"])
        with subprocess.Popen([*client, "append"], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as writer:
            assert writer.stdout
            self.assertIn(b"epoch 2", writer.stdout.readline())
            self.check_refused(7, "nothing was erased",
                               *client, "erase", "--force", "--save", self.folder / "saved")
            self.assertEqual(writer.communicate(b"two\n")[0], b"acknowledged 2\n")
