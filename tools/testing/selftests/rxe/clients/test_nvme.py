# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""NVMe over Fabrics: kernel consumers at both ends, with fast registration and draining."""

from pathlib import Path

from clients.disk import ExportedFile
from kselftest import machine, shell
from kselftest.waiting import wait_until

NQN = "nqn.2014-08.org.nvmexpress:uuid:6f0a7c1e-52d4-4b0b-9d3e-7f1c2a9b8e40"
SERVICE = 4420


class Nvme(ExportedFile):
    def setUp(self):
        super().setUp()
        machine.need_program("nvme", "nvme-cli")
        machine.expect_kernel_message(r"^nvme nvme\d+: |^nvmet(_rdma)?: ")

    def connect(self, *target_parameters):
        self.load("nvmet_rdma", *target_parameters)
        self.load("nvme_rdma")
        self.subsystem = self.configure(f"nvmet/subsystems/{NQN}", attr_allow_any_host=1)
        self.configure(f"nvmet/subsystems/{NQN}/namespaces/1", device_path=self.backing,
                       buffered_io=1, enable=1)
        port = self.configure("nvmet/ports/4791", addr_trtype="rdma", addr_adrfam="ipv4",
                              addr_traddr=self.there, addr_trsvcid=SERVICE)
        self.export = port / "subsystems" / NQN
        self.link(self.export, self.subsystem)

        shell.run("nvme", "connect", "-t", "rdma", "-a", self.there, "-s", SERVICE, "-n", NQN,
                  "--queue-size=16", "--reconnect-delay=1", "--keep-alive-tmo=60")
        self.controller = next(path.parent for path in Path("/sys/class/nvme").glob("*/subsysnqn")
                               if path.read_text().strip() == NQN)
        self.addCleanup((self.controller / "delete_controller").write_text, "1")
        self.disk = Path(f"/dev/{self.controller.name}n1")
        wait_until(self.disk.exists, "the disk")

    def is_live(self):
        return (self.controller / "state").read_text().strip() == "live"

    def test_fio_verifies_before_and_after_the_target_returns(self):
        self.connect()
        self.write_and_verify()
        self.export.unlink()
        wait_until(lambda: not self.is_live(), "the host to notice")
        self.export.symlink_to(self.subsystem)
        wait_until(self.is_live, "the host to reconnect")
        self.fio("--verify_only")

    def test_fio_verifies_with_a_shared_receive_queue(self):
        self.connect("use_srq=Y")
        self.assertIn("nvmet_rdma", shell.run("rdma", "resource", "show", "srq"))
        self.write_and_verify()
