# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""SCSI over RDMA, by iSER and by SRP, against the kernel's own target."""

import tempfile
from pathlib import Path

from clients.consumer import CONFIGFS
from clients.disk import SIZE, ExportedFile
from kselftest import machine, shell
from kselftest.waiting import wait_until

MODEL = "rxe-selftest"


def disks():
    return [Path("/dev", model.parts[3]) for model in Path("/sys/block").glob("sd*/device/model")
            if model.read_text().strip() == MODEL]


def digits(device, attribute):
    return (machine.DEVICES / device / attribute).read_text().strip().replace(":", "")


class ScsiTarget(ExportedFile):
    def setUp(self):
        super().setUp()
        machine.expect_kernel_message(r"^db_root: cannot open|^MODE SENSE: unimplemented")
        shell.run("modprobe", "-a", "target_core_file", "sd_mod")
        self.configure("target/core/fileio_4791")
        self.store = self.configure(
            "target/core/fileio_4791/disk",
            control=f"fd_dev_name={self.backing},fd_dev_size={SIZE},fd_buffered_io=1", enable=1)
        (self.store / "wwn/product_id").write_text(MODEL)

    def export(self, fabric, name):
        """Returns the group of portals that has the file as its unit 0."""
        self.configure(f"target/{fabric}/{name}")
        group = self.configure(f"target/{fabric}/{name}/tpgt_1")
        self.unit = self.configure(group / "lun/lun_0")
        self.link(self.unit / "disk", self.store)
        return group

    def find_disk(self):
        wait_until(lambda: any(disk.exists() for disk in disks()), "the disk")
        self.disk, = disks()


class Iser(ScsiTarget):
    TARGET = "iqn.2003-01.org.example:target"

    def start_daemon(self):
        name = self.enterContext(tempfile.NamedTemporaryFile("w", buffering=1))
        name.write("InitiatorName=iqn.2003-01.org.example:initiator\n")
        daemon = self.enterContext(shell.background("iscsid", "-f", "-i", name.name))
        daemon.wait_until(lambda: "@ISCSIADM" in Path("/proc/net/unix").read_text(), "iscsid")

    def test_fio_verifies(self):
        machine.need_program("iscsiadm", "open-iscsi")
        self.load("ib_isert")
        self.load("ib_iser")
        self.configure("target/iscsi")
        group = self.export("iscsi", self.TARGET)
        for name, value in (("authentication", 0), ("generate_node_acls", 1),
                            ("demo_mode_write_protect", 0)):
            (group / "attrib" / name).write_text(str(value))
        self.configure(group / f"np/{self.there}:3260", iser=1)
        (group / "enable").write_text("1")

        self.start_daemon()
        node = ["iscsiadm", "-m", "node", "-T", self.TARGET, "-p", self.there, "-I", "iser"]
        shell.run(*node, "-o", "new")
        self.addCleanup(shell.run, *node, "-o", "delete")
        shell.run(*node, "--login")
        self.addCleanup(shell.run, *node, "--logout")
        self.find_disk()
        self.write_and_verify()


class Srp(ScsiTarget):
    PORT = 5555

    def test_fio_verifies(self):
        # If the target's disconnection overtakes the logout.
        machine.expect_kernel_message("ib_srp: connection closed")
        self.load("ib_srpt")
        self.load("ib_srp")
        self.configure("target/srpt")
        (CONFIGFS / "target/srpt/discovery_auth/rdma_cm_port").write_text(str(self.PORT))
        group = self.export("srpt", "0x" + digits(machine.peer_device(), "ports/1/gids/0"))
        initiator = self.configure(group / f"acls/0x{digits(machine.device(), 'node_guid'):0>32}")
        self.link(self.configure(initiator / "lun_0") / "disk", self.unit)
        (group / "enable").write_text("1")

        service = Path("/sys/module/ib_srpt/parameters/srpt_service_guid").read_text().strip()[2:]
        Path(f"/sys/class/infiniband_srp/srp-{machine.device()}-1/add_target").write_text(
            f"id_ext={service},ioc_guid={service},src={self.here},dest={self.there}:{self.PORT}")
        port, = Path("/sys/class/srp_remote_ports").iterdir()
        self.addCleanup(wait_until,
                        lambda: "[ib_srp]" not in shell.run("rdma", "resource", "show", "cm_id"),
                        "the logout")
        self.addCleanup((port / "delete").write_text, "1")
        self.find_disk()
        self.write_and_verify()
