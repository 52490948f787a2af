# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the tests of the Python module share."""

from __future__ import annotations

import importlib.util
import json
import subprocess
import sys
import tempfile
import threading
import unittest
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from kselftest import machine, shell

if HAVE_RFLUSH := importlib.util.find_spec("rflush"):
    import rflush

MIB = 1 << 20


def example_path(name: str) -> Path:
    path = (Path(__file__).parent / "../../../../examples" / name).resolve()
    if not path.exists():
        machine.lacks(f"tools/examples/{name}", "the checkout, and run the tests in it")
    return path


class Case(unittest.TestCase):
    def setUp(self) -> None:
        if not HAVE_RFLUSH:
            machine.lacks("the module rflush", "python3-rflush")
        self.host = machine.address(machine.peer_device())
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp")))

    def in_thread(self, function: Callable[..., object], *arguments: object) -> Future[object]:
        future: Future[object] = Future()

        def work() -> None:
            try:
                future.set_result(function(*arguments))
            except Exception as problem:
                future.set_exception(problem)

        threading.Thread(target=work, daemon=True).start()
        return future

    def listen(self, memory: rflush.Memory | None = None, **options: Any) -> rflush.Server:
        """A server that nobody polls yet."""
        self.memory = memory or rflush.Memory.ram(MIB)
        self.server = self.enterContext(rflush.Server(self.memory, (self.host, 0), **options))
        return self.server

    def serve(self, memory: rflush.Memory | None = None, **options: Any) -> rflush.Endpoint:
        """In a thread of this process, so that a call which keeps the GIL never ends."""
        self.running = self.in_thread(self.listen(memory, **options).run)
        return rflush.Endpoint(self.host, self.server.port)

    def serve_file(self, name: str = "file", **options: Any) -> rflush.Endpoint:
        return self.serve(rflush.Memory.map(self.folder / name, MIB), **options)

    def serve_apart(self, name: str = "file") -> tuple[subprocess.Popen[bytes], rflush.Endpoint]:
        """In a process that can be killed."""
        machine.need_program("rdma_flush_server", "rxe-flush-tools")
        server = self.enterContext(shell.background(
            "rdma_flush_server", "-s", self.host, "-p", 0, "--json", "-m", self.folder / name,
            "--size", MIB))
        server.wait_until(lambda: "\n" in server.output(), "the server")
        address = json.loads(server.output().splitlines()[0])["address"]
        return server.popen, rflush.parse_endpoint(address)

    def connect(self, address: rflush.Address, **options: Any) -> rflush.Connection:
        return self.enterContext(rflush.Connection(address, **options))

    def echo(self, client: int, message: bytes) -> None:
        self.server.send(client, message)

    def python(self, *arguments: shell.Word) -> shell.Process:
        process = self.enterContext(shell.background(sys.executable, *arguments))
        self.addCleanup(lambda: print(process.output()))
        return process

    def example(self, name: str, *arguments: shell.Word) -> shell.Process:
        return self.python(example_path(name), *arguments)
