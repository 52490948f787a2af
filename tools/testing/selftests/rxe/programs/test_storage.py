# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The server on filesystems that are full, or are not what they seem."""

import json
import os
import subprocess
from pathlib import Path

from kselftest import machine, shell
from test_programs import Case


class Mounting(Case):
    def setUp(self):
        super().setUp()
        machine.need_scratch()

    def mount(self, name, *arguments):
        place = self.folder / name
        place.mkdir()
        shell.run("mount", *arguments, place)
        self.stack.callback(shell.run, "umount", place)
        return place

    def ext4(self, name, device, *options):
        shell.run("mkfs.ext4", "-qF", "-b4096", "-m0", "-O", "^has_journal", device, "2048")
        return self.mount(name, *options, device)

    def loop(self, name, folder):
        shell.run("modprobe", "loop")
        return self.ext4(name, folder / f"{name}.image", "-o", "loop")

    def overlay(self, name, upper, options=""):
        shell.run("modprobe", "overlay")
        lower, top, work = (upper / f"{name} {part}" for part in ("lower", "upper", "work"))
        for part in lower, top, work:
            part.mkdir()
        return self.mount(name, "-t", "overlay", "-o",
                          f"lowerdir={lower},upperdir={top},workdir={work}{options}", "none")

    def server_command(self, *options):
        return ["timeout", 20, "rdma_flush_server", "-s", self.address, "-p", 0, *options]


class Lookalikes(Mounting):
    def expect_volatile(self, place, reason):
        self.refused(4, reason,
                     *self.server_command("--persistent", "-m", place / "file", "--size", "4K"))
        self.assertFalse((place / "file").exists())

    def expect_durable(self, place):
        self.serve("--persistent", "-m", place / "file", "--size", "4K")

    def test_zram(self):
        shell.run("modprobe", "zram")
        number = Path("/sys/class/zram-control/hot_add").read_text().strip()
        self.stack.callback(Path("/sys/class/zram-control/hot_remove").write_text, number)
        Path(f"/sys/block/zram{number}/disksize").write_text("8M")
        self.expect_volatile(self.ext4("zram", f"/dev/zram{number}"), "zram.*ordinary RAM")

    def test_brd_beneath_the_device_mapper(self):
        shell.run("modprobe", "brd", "rd_nr=1", "rd_size=8192")
        machine.expect_kernel_message("CONFIG_IMA_DISABLE_HTABLE")  # as dm_mod loads
        shell.run("modprobe", "dm_mod")
        shell.run("dmsetup", "create", "rflush-brd", "--noudevsync",
                  "--table", "0 16384 linear /dev/ram0 0")
        self.stack.callback(shell.run, "dmsetup", "remove", "--noudevsync", "rflush-brd")
        shell.run("dmsetup", "mknodes", "rflush-brd")
        self.expect_volatile(self.ext4("brd", "/dev/mapper/rflush-brd"), "ram0.*ordinary RAM")

    def test_a_loop_device_is_as_durable_as_its_file(self):
        machine.need_slow()
        ram = self.mount("ram", "-t", "tmpfs", "none")
        self.expect_volatile(self.loop("on-ram", ram), "ordinary RAM")
        self.expect_durable(self.loop("on-disk", self.folder))

    def test_an_overlay_is_as_durable_as_its_upper_layer(self):
        ram = self.mount("ram", "-t", "tmpfs", "none")
        self.expect_volatile(self.overlay("on-ram", ram), "ordinary RAM")
        self.expect_volatile(self.overlay("unsynced", self.folder, ",volatile"), "volatile overlay")
        self.expect_durable(self.overlay("on-disk", self.folder))

    def test_an_overlay_whose_layers_are_hidden_as_in_a_container(self):
        machine.need_slow()
        ram, disk = self.mount("ram", "-t", "tmpfs", "none"), self.folder / "disk"
        disk.mkdir()
        on_ram, on_disk = self.overlay("on-ram", ram), self.overlay("on-disk", disk)
        for layers in ram, disk:
            shell.run("mount", "-t", "tmpfs", "none", layers)
            self.stack.callback(shell.run, "umount", layers)
        self.expect_volatile(on_ram, "not on a disk")
        self.expect_durable(on_disk)


class FullDisk(Mounting):
    def fill(self, place):
        subprocess.run(["dd", "if=/dev/zero", f"of={place}/filler", "bs=4K", "conv=fsync"],
                       capture_output=True)

    def sparse(self, place):
        file = place / "sparse"
        file.touch()
        os.truncate(file, 1 << 20)
        return file

    def test_holes_that_cannot_be_filled(self):
        disk = self.loop("disk", self.folder)
        client = self.serve("-m", self.sparse(disk))
        self.fill(disk)
        self.refused(1, "no space", *client, "append", stdin=b"record\n")
        self.refused(1, "no space", *client, "put", "-", "--offset", "512K", stdin=b"data")
        self.server.wait_until(lambda: self.server.output().lower().count("no space") >= 2,
                               "the server to say why")
        (disk / "filler").unlink()
        self.assertEqual(self.objects(*client, "append", stdin=b"record\n")[-1],
                         {"acknowledged": 1})

    def test_holes_in_ram_that_cannot_be_filled(self):
        machine.need_slow()
        ram = self.mount("ram", "-t", "tmpfs", "-o", "size=64K", "none")
        self.refused(1, "no space", *self.server_command("-m", self.sparse(ram)))

    def test_a_size_that_does_not_fit_leaves_the_disk_as_it_was(self):
        disk = self.loop("disk", self.folder)
        old = disk / "old"
        old.write_bytes(b"contents")
        os.sync()
        before = os.statvfs(disk)
        # The second size passes for possible, and fails half-way.
        for file, size in (disk / "new", "1G"), (old, before.f_bfree * before.f_frsize):
            self.refused(1, "(?i)no space", *self.server_command("-m", file, "--size", size))
        self.assertEqual(sorted(path.name for path in disk.iterdir()), ["lost+found", "old"])
        self.assertEqual(old.read_bytes(), b"contents")
        # ext4 keeps a block of the extent tree.
        self.assertGreaterEqual(os.statvfs(disk).f_bfree, before.f_bfree - 1)


class Devices(Mounting):
    def disguise_device(self):
        """Without its mark a device is another vendor's, though our module is loaded."""
        machine.need_our_driver("needs our module")
        device = (machine.DEVICES / machine.peer_device()).resolve()
        original = self.mount("original", "--bind", device)
        shell.run("mount", "--make-private", original)
        disguise = self.folder / "disguise"
        disguise.mkdir()
        for entry in original.iterdir():
            if entry.name not in ("persistent_refusal", "retry_backoff"):
                (disguise / entry.name).symlink_to(entry)
        shell.run("mount", "--bind", disguise, device)
        self.stack.callback(shell.run, "umount", device)

    def test_a_copy_writes_only_what_has_changed(self):
        if machine.driver() == machine.OURS:
            self.disguise_device()
        file = self.folder / "file"
        client = self.serve("-m", file, "--size", "8M")
        self.assertEqual(json.loads(self.server.output())["registration"], "pinned copy")

        def written():
            counts = Path(f"/proc/{self.server.popen.pid}/io").read_text().split()
            return int(counts[counts.index("wchar:") + 1])

        expected = bytearray(8 << 20)
        for offset, length in (0, 1), ((256 << 10) - 5, 10_000), (len(expected) - 3, 3):
            before, data = written(), b"x" * length
            self.run_program(*client, "put", "-", "--selectivity", "region", "--force",
                             "--offset", offset, stdin=data)
            expected[offset:offset + length] = data
            self.assertLess(written() - before, length + (12 << 10))
            self.assertTrue(file.read_bytes() == expected)

    def test_each_is_judged_for_itself(self):
        self.disguise_device()
        asked = machine.counter(machine.peer_device(), "persistent_refused")
        self.serve("-m", self.folder / "file", "--size", "4K")
        offer = json.loads(self.server.output())
        self.assertEqual((offer["registration"], offer["persistent"]), ("pinned copy", "request"))
        self.assertEqual(machine.counter(machine.peer_device(), "persistent_refused"), asked)
        self.serve("-m", machine.dax(), "--size", "2M")
        self.assertEqual(json.loads(self.server.output())["persistent"], "native")
