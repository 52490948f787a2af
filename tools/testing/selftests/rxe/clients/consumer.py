# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A test of one of the kernel's own users of the verbs. Its server is on the peer device."""

import contextlib
import os
import subprocess
import unittest
from collections.abc import Iterator
from pathlib import Path

from kselftest import machine, shell
from kselftest.waiting import wait_until

CONFIGFS = Path("/sys/kernel/config")


def unload(module: str) -> None:
    """A consumer may keep its module busy for a moment after its last connection."""
    wait_until(lambda: subprocess.run(["rmmod", module], capture_output=True).returncode == 0,
               f"{module} to be unused")


def received_bytes() -> int:
    return sum(machine.counter(name, "rcvd_bytes")
               for name in {machine.device(), machine.peer_device()})


class Consumer(unittest.TestCase):
    def setUp(self) -> None:
        machine.need_scratch()
        self.here = machine.address(machine.device())
        self.there = machine.address(machine.peer_device())

    def load(self, module: str, *parameters: str) -> None:
        """Only for this test: a loaded consumer attaches itself to every later test's devices."""
        if not Path("/sys/module", module).exists():
            shell.run("modprobe", module, *parameters)
            self.addCleanup(unload, module)

    def configure(self, name: str | Path, **attributes: object) -> Path:
        """Make a directory in configfs, and write its attributes in order."""
        if not os.path.ismount(CONFIGFS):
            shell.run("mount", "-t", "configfs", "configfs", CONFIGFS)
        directory = CONFIGFS / name
        directory.mkdir()
        self.addCleanup(directory.rmdir)
        for attribute, value in attributes.items():
            (directory / attribute).write_text(str(value))
        return directory

    def link(self, name: Path, target: Path) -> None:
        name.symlink_to(target)
        self.addCleanup(name.unlink, missing_ok=True)

    @contextlib.contextmanager
    def over_rdma(self, size: int) -> Iterator[None]:
        """Most consumers have another transport, which must not be what carried these bytes."""
        before = received_bytes()
        yield
        self.assertGreaterEqual(received_bytes() - before, size, "the data did not cross RDMA")
