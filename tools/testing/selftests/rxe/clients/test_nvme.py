# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""NVMe over Fabrics: kernel consumers at both ends, with fast registration and draining."""

import os
import tempfile
import unittest
from pathlib import Path

from kselftest import machine, shell

CONFIGFS = Path("/sys/kernel/config")
NQN = "nqn.2014-08.org.nvmexpress:uuid:6f0a7c1e-52d4-4b0b-9d3e-7f1c2a9b8e40"
SERVICE = 4420
SIZE = 4 << 20


class Nvme(unittest.TestCase):
    def setUp(self):
        machine.need_scratch()
        machine.need_program("nvme", "nvme-cli")
        machine.need_program("fio", "fio")
        shell.run("modprobe", "-a", "nvmet-rdma", "nvme-rdma")
        if not os.path.ismount(CONFIGFS):
            shell.run("mount", "-t", "configfs", "configfs", CONFIGFS)
        self.backing = Path(self.enterContext(tempfile.NamedTemporaryFile()).name)
        os.truncate(self.backing, SIZE)
        address = machine.address(machine.peer_device())

        subsystem = self.configure(f"subsystems/{NQN}", attr_allow_any_host=1)
        self.configure(f"subsystems/{NQN}/namespaces/1", device_path=self.backing, buffered_io=1,
                       enable=1)
        port = self.configure("ports/4791", addr_trtype="rdma", addr_adrfam="ipv4",
                              addr_traddr=address, addr_trsvcid=SERVICE)
        self.export = port / "subsystems" / NQN
        self.export.symlink_to(subsystem)
        self.addCleanup(self.export.unlink, missing_ok=True)
        self.subsystem = subsystem

        shell.run("nvme", "connect", "-t", "rdma", "-a", address, "-s", SERVICE, "-n", NQN,
                  "--queue-size=16", "--reconnect-delay=1", "--keep-alive-tmo=60")
        self.controller = next(path.parent for path in Path("/sys/class/nvme").glob("*/subsysnqn")
                               if path.read_text().strip() == NQN)
        self.addCleanup((self.controller / "delete_controller").write_text, "1")
        self.disk = Path(f"/dev/{self.controller.name}n1")
        shell.wait_until(self.disk.exists, "the disk")

    def configure(self, name, **attributes):
        directory = CONFIGFS / "nvmet" / name
        directory.mkdir()
        self.addCleanup(directory.rmdir)
        for attribute, value in attributes.items():
            (directory / attribute).write_text(str(value))
        return directory

    def fio(self, *options):
        shell.run("fio", "--name=verify", f"--filename={self.disk}", "--direct=1", "--rw=randwrite",
                  "--bsrange=4k-256k", "--ioengine=libaio", "--iodepth=8", "--verify=crc32c",
                  "--verify_fatal=1", "--verify_state_save=0", "--clocksource=clock_gettime",
                  *options)

    def is_live(self):
        return (self.controller / "state").read_text().strip() == "live"

    def test_fio_verifies_before_and_after_the_target_returns(self):
        machine.expect_kernel_message(r"^nvme nvme\d+: |^nvmet(_rdma)?: ")
        self.fio()
        self.assertGreater(len(self.backing.read_bytes().replace(b"\0", b"")), SIZE // 2)
        self.export.unlink()
        shell.wait_until(lambda: not self.is_live(), "the host to notice")
        self.export.symlink_to(self.subsystem)
        shell.wait_until(self.is_live, "the host to reconnect")
        self.fio("--verify_only")
