# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A file that a target in the kernel exports, and the disk that an initiator makes of it."""

import os
import tempfile
from pathlib import Path

from clients.consumer import Consumer
from kselftest import machine, shell

SIZE = 4 << 20


class ExportedFile(Consumer):
    disk: Path

    def setUp(self) -> None:
        super().setUp()
        machine.need_program("fio", "fio")
        self.backing = Path(self.enterContext(tempfile.NamedTemporaryFile()).name)
        os.truncate(self.backing, SIZE)

    def fio(self, *options: str) -> None:
        shell.run("fio", "--name=verify", f"--filename={self.disk}", "--direct=1", "--rw=randwrite",
                  "--bsrange=4k-256k", "--ioengine=libaio", "--iodepth=8", "--verify=crc32c",
                  "--verify_fatal=1", "--verify_state_save=0", "--clocksource=clock_gettime",
                  *options)

    def write_and_verify(self) -> None:
        with self.over_rdma(2 * SIZE):
            self.fio()
        self.assertGreater(len(self.backing.read_bytes().replace(b"\0", b"")), SIZE // 2)
