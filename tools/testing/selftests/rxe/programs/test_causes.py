# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""When a request fails in the server's device, both ends name the true cause."""

import os
import subprocess

from kselftest import machine, shell
from test_storage import Mounting


class Causes(Mounting):
    def test_a_full_btrfs(self):
        machine.need_program("mkfs.btrfs", "btrfs-progs")
        shell.run("modprobe", "-a", "loop", "btrfs")
        image = self.folder / "image"
        image.touch()
        os.truncate(image, 32 << 20)
        shell.run("mkfs.btrfs", "-q", "--mixed", image)
        disk = self.mount("disk", "-o", "loop", image)
        (disk / "file").write_bytes(os.urandom(4 << 20))
        client = self.serve("-m", disk / "file")
        subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=64K", "conv=fsync"],
                       capture_output=True)
        self.refused(1, "no space is left on the server's filesystem; free some there",
                     *client, "put", "-", stdin=bytes(4 << 20))
        self.server.wait_until(lambda: "no space" in self.server.output().lower(),
                               "the server to say why")

    def test_a_killed_server(self):
        client = self.serve("-m", self.folder / "file", "--size", "8M")
        put = self.stack.enter_context(subprocess.Popen(
            [*client, "put", "-"], stdin=subprocess.PIPE, stderr=subprocess.PIPE))
        self.server.wait_until(lambda: "connect" in self.server.output(), "the client")
        self.server.popen.kill()
        self.server.popen.wait()
        self.assertIn(b"the server has ended", put.communicate(b"too late")[1])
