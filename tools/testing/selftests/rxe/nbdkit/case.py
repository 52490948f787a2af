# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A test with an rdma_flush_server, and nbdkit in front of it."""

import json
import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nbd
from kselftest import machine, shell
from kselftest.shell import Word
from kselftest.waiting import wait_until

MIB = 1 << 20


def kill(process: shell.Process) -> None:
    process.popen.kill()
    process.popen.wait()


def scheduler_of(device: str) -> Path:
    return Path("/sys/block", Path(device).name, "queue/scheduler")


def finish(client: nbd.NBD, request: int) -> None:
    while not client.aio_command_completed(request):
        client.poll(-1)


@dataclass
class Server:
    process: shell.Process
    address: str


@dataclass
class Export:
    process: shell.Process
    socket: Path

    @property
    def uri(self) -> str:
        return f"nbd+unix://?socket={self.socket}"

    def client(self) -> nbd.NBD:
        handle = nbd.NBD()
        handle.connect_unix(str(self.socket))
        return handle


class Case(unittest.TestCase):
    def setUp(self) -> None:
        machine.need_program("rdma_flush_server", "rxe-flush-tools")
        machine.need_program("nbdkit", "nbdkit-plugin-rflush")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self.file = self.folder / "region"
        self.host = machine.address(machine.peer_device())

    def serve(self, *options: Word, at: str | None = None, role: str = "-s") -> Server:
        process = self.enterContext(shell.background(
            "rdma_flush_server", role, at or self.host, "-p", 0, "--json", *options))
        process.wait_until(lambda: "\n" in process.output(), "the server")
        return Server(process, json.loads(process.output().splitlines()[0])["address"])

    def serve_file(self, size: Word = MIB, at: str | None = None) -> Server:
        return self.serve("-m", self.file, "--size", size, at=at)

    def serve_dax(self, size: Word, at: str | None = None) -> Server:
        return self.serve("-m", machine.dax(), "--size", size, at=at)

    def export(self, server: Server, *parameters: str) -> Export:
        """By default with force=true, since other tests leave logs in device DAX."""
        place = Path(tempfile.mkdtemp(dir=self.folder))
        process = self.enterContext(shell.background(
            "nbdkit", "-f", "-U", place / "socket", "-P", place / "pid", "rflush",
            f"server={server.address}", "force=true", "torn-sectors=true", *parameters))
        process.wait_until((place / "pid").exists, "nbdkit")
        return Export(process, place / "socket")

    def assert_ends(self, export: Export, why: str) -> None:
        wait_until(lambda: export.process.popen.poll() is not None, "the end of nbdkit")
        self.assertRegex(export.process.output(), f"{why}.*this export has ended")
        self.assertEqual(export.process.popen.returncode, 6)

    def assert_refused(self, message: str, *parameters: str, wrapper: Sequence[str] = ()) -> None:
        done = subprocess.run([*wrapper, "nbdkit", "-U", "-", "--run", "true", "rflush",
                               *parameters], stderr=subprocess.PIPE, text=True)
        self.assertEqual(done.returncode, 1, done)
        self.assertRegex(done.stderr, rf"\Anbdkit: error: .*{message}.*\n\Z")

    def attach(self, export: Export, *options: Word, device: str = "/dev/nbd0") -> str:
        machine.need_scratch()
        machine.need_program("nbd-client", "nbd-client")
        machine.expect_kernel_message(r"nbd\d+")
        shell.run("modprobe", "nbd", "nbds_max=2")
        scheduler_of(device).write_text("none")  # as the plugin's rule does where udev runs
        shell.run("nbd-client", "-unix", export.socket, device, *options)
        self.addCleanup(self.detach, device)
        return device

    def detach(self, device: str = "/dev/nbd0") -> None:
        """Fails the requests in flight. The device need not be attached."""
        subprocess.call(["nbd-client", "-d", device])

    def watch(self) -> None:
        machine.need_scratch()
        machine.need_our_driver("only rxe-flush can cut the power")
        self.powercut("watch")
        self.addCleanup(self.powercut, "stop")

    def powercut(self, command: str, *options: Word) -> str:
        return shell.run("rflush-powercut", command, machine.peer_device(), *options)

    def at_risk(self) -> int:
        """How many bytes a power cut could lose."""
        report = subprocess.run(["rflush-powercut", "--json", "report", machine.peer_device()],
                                stdout=subprocess.PIPE, check=False).stdout
        return int(json.loads(report.splitlines()[-1])["bytes"])
