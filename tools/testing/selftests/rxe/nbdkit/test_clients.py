# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The export under fio, md, nbdcopy and QEMU."""

import os
import subprocess
from pathlib import Path

from faults.netem import netem
from kselftest import machine, shell
from kselftest.waiting import wait_until
from nbdkit.case import MIB, Case, kill
from rig.device import Device

# Writes itself to the disk's second sector through the BIOS, and ends QEMU:
# xor ax,ax; mov es,ax; mov ax,0301h; mov bx,7c00h; mov cx,2; mov dh,0; int 13h; out 0f4h,al
BOOT_CODE = bytes.fromhex("31c0 8ec0 b80103 bb007c b90200 b600 cd13 e6f4")
BOOT_SECTOR = BOOT_CODE.ljust(510) + b"\x55\xaa"


class Clients(Case):
    def verify_with_fio(self, size):
        machine.need_program("fio", "fio")
        device = self.attach(self.export(self.serve_dax(size)), "-connections", 2, "-timeout", 300)
        shell.run("fio", "--name=verify", f"--filename={device}", "--direct=1", "--rw=randwrite",
                  "--bsrange=512-256k", "--ioengine=libaio", "--iodepth=16", "--fsync=8",
                  "--verify=crc32c", "--verify_fatal=1", "--verify_state_save=0",
                  "--clocksource=clock_gettime")

    def test_fio_verifies_its_data(self):
        self.verify_with_fio("4M")

    def test_fio_verifies_its_data_on_a_lossy_link(self):
        machine.need_slow()
        machine.need_our_driver("on such a link, the kernel's own rxe refuses valid requests")
        with netem("loss 2% duplicate 1% delay 1ms reorder 5%",
                   Device(machine.device()), Device(machine.peer_device())):
            self.verify_with_fio("16M")

    def test_nbdcopy_goes_there_and_back(self):
        machine.need_slow()
        data = os.urandom(3 * MIB) + bytes(2 * MIB) + os.urandom(1001)
        source, copy = self.folder / "source", self.folder / "copy"
        source.write_bytes(data)
        self.file.write_bytes(b"-" * len(data))
        export = self.export(self.serve_file(len(data)))
        shell.run("nbdcopy", "--flush", source, export.uri)
        shell.run("nbdcopy", export.uri, copy)
        self.assertTrue(self.file.read_bytes() == copy.read_bytes() == data)

    def test_qemu_boots_from_it_and_writes_to_it(self):
        machine.need_slow()
        machine.need_program("qemu-system-x86_64", "qemu-system-x86")
        self.file.write_bytes(BOOT_SECTOR)
        export = self.export(self.serve_file(MIB + 100))
        subprocess.run(["qemu-system-x86_64", "-accel", "tcg", "-nodefaults", "-display", "none",
                        "-m", "32", "-device", "isa-debug-exit,iobase=0xf4",
                        "-drive", f"file={export.uri},format=raw,if=virtio"], timeout=900)
        wait_until(lambda: self.file.read_bytes()[:1024] == 2 * BOOT_SECTOR, "the second sector")

    def test_a_mirror_outlives_a_server_and_takes_it_back(self):
        machine.need_slow()
        machine.expect_kernel_message("md|raid1|I/O error|callbacks suppressed")
        files = [self.file, self.folder / "second"]
        servers = [self.serve("-m", file, "--size", "16M") for file in files]
        exports = [self.export(server, "timeout=10") for server in servers]
        disks = [self.attach(export, device=f"/dev/nbd{index}")
                 for index, export in enumerate(exports)]
        shell.run("mdadm", "--create", "/dev/md0", "--run", "--level=1", "--raid-devices=2",
                  "--bitmap=internal", *disks)
        self.addCleanup(shell.run, "mdadm", "--stop", "/dev/md0")
        subprocess.call(["mdadm", "--wait", "/dev/md0"])
        data = os.urandom(MIB)
        with open("/dev/md0", "wb", buffering=0) as mirror:
            kill(servers[1].process)
            mirror.write(data)
            os.fsync(mirror.fileno())
        self.assertIn("[U_]", Path("/proc/mdstat").read_text())
        self.assertEqual([data in file.read_bytes() for file in files], [True, False])

        shell.run("mdadm", "/dev/md0", "--remove", disks[1])
        self.detach(disks[1])
        kill(exports[1].process)
        self.attach(self.export(self.serve("-m", files[1])), device=disks[1])
        shell.run("mdadm", "/dev/md0", "--re-add", disks[1])
        subprocess.call(["mdadm", "--wait", "/dev/md0"])
        self.assertIn("[UU]", Path("/proc/mdstat").read_text())
        self.assertTrue(data in files[1].read_bytes())
