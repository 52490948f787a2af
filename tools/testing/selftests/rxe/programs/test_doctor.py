# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rflush-doctor on disks, and its fixes as pasted. The service's scenario reboots after them."""

import shutil
from pathlib import Path

from kselftest import machine, shell
from test_storage import Mounting

DISK_FLUSH = machine.MODULE / "parameters/disk_flush"
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


class Advice(Mounting):
    def setUp(self):
        super().setUp()
        machine.need_our_driver("needs our module")
        self.stack.callback(DISK_FLUSH.write_text, DISK_FLUSH.read_text())
        DISK_FLUSH.write_text("N")

    def finding(self, path, status, doctor=("rflush-doctor",)):
        return [one for one in self.objects(*doctor, path, status=status)
                if one.get("topic") == str(path)][-1]

    def paste(self, fix):
        shell.run("sh", "-ec", f'cd {self.folder}; sudo() {{ "$@"; }}\n{fix}')

    def test_disk_flush_is_offered_where_it_helps(self):
        disk = self.ext4("disk", machine.disk())
        (disk / "file").write_bytes(b"contents")
        self.assertIn("disk_flush=1", self.finding(disk / "file", 4)["text"])
        options = Path("/etc/modprobe.d/rxe-disk-flush.conf")
        self.stack.callback(options.unlink, missing_ok=True)
        self.paste(self.finding(disk, 4)["fix"])
        self.assertIn("options rdma_rxe disk_flush=1\n", shell.run("modprobe", "-c"))
        for path in disk, disk / "file":
            self.assertIn("durable by native FLUSH", self.finding(path, 0)["text"])
        self.assertEqual(sorted(path.name for path in disk.iterdir()), ["file", "lost+found"])
        self.assertEqual((disk / "file").read_bytes(), b"contents")

    def test_disk_flush_is_not_offered_where_it_cannot_help(self):
        for place, reason in ((self.ext4("disk", machine.disk(), "-o", "nobarrier"), "nobarrier"),
                              (self.mount("ram", "-t", "tmpfs", "none"), "ordinary RAM")):
            finding = self.finding(place, 4)
            self.assertIn(reason, finding["text"])
            self.assertNotIn("disk_flush", finding["text"] + finding["fix"])

    def test_a_block_device_is_judged_even_while_it_is_served(self):
        self.assertIn("disk_flush=1", self.finding(machine.disk(), 4)["fix"])
        DISK_FLUSH.write_text("Y")
        self.assertNotIn("in use", shell.run("rflush-doctor", machine.disk()))
        self.serve("-m", machine.disk(), "--size", "1M")
        self.assertRegex(shell.run("rflush-doctor", machine.disk()),
                         "in use.*\n.*durable by native FLUSH")

    def test_segmentation_offload_is_suggested_until_it_is_on(self):
        def advice() -> list[str]:
            return [one["text"].partition(": ")[2]
                    for one in self.objects("rflush-doctor", "--client")
                    if "-K unsplit tx-udp-segmentation" in one.get("text", "")]

        shell.run("ip", "link", "add", "unsplit", "up", "type", "dummy")
        self.stack.callback(shell.run, "ip", "link", "delete", "unsplit")
        shell.run("ip", "address", "add", "203.0.113.1/24", "dev", "unsplit")
        shell.run("rdma", "link", "add", "unsplit", "type", "rxe", "netdev", "unsplit")
        self.stack.callback(shell.run, "rdma", "link", "delete", "unsplit")
        shell.run("ethtool", "-K", "unsplit", "tx-udp-segmentation", "off")
        (fix,) = advice()
        self.paste(fix)
        self.assertEqual(advice(), [])

    def test_a_path_in_a_fix_stays_text(self):
        self.folder.chmod(0o755)
        doctor = [*AS_NOBODY, shutil.copy(shutil.which("rflush-doctor"), self.folder)]
        file = self.folder / "it's $(touch a) `touch b`; \"é\" *\n#"
        file.write_bytes(b"contents")
        file.chmod(0o600)
        self.paste(self.finding(file, 4, doctor)["fix"])
        self.assertEqual(file.owner(), "nobody")
        self.assertEqual({path.name for path in self.folder.iterdir()},
                         {file.name, "rflush-doctor"})

    def test_without_persistent_memory_it_points_at_a_disk(self):
        hidden = ["unshare", "-m", "sh", "-c",
                  'mount -t tmpfs none /sys/class/nd 2>/dev/null; exec "$@"', "-"]
        *_, finding, _ = self.objects(*hidden, "rflush-doctor", status=4)
        self.assertIn("a file on a disk", finding["text"])
        self.assertRegex(finding["fix"], "^rflush-doctor /var/tmp ")
