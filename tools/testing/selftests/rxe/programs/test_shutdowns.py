# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The server's state and unsafe shutdowns. No emulated NVDIMM counts those, so sysfs is mocked."""

import contextlib
import shutil
from pathlib import Path

from kselftest import machine, shell
from test_storage import Mounting

# Release 0.1.0 wrote these, about 8 KiB of this file.
SAMPLES = Path(__file__).parent / "samples"
SAMPLE_MEMORY = Path("/var/tmp/rflush-sample")


class Shutdowns(Mounting):
    def setUp(self):
        super().setUp()
        self.state = self.folder / "state"

    def mock_count(self, dax):
        """Covers the firmware's attributes of the node's module with a copy that has a count."""
        device = Path("/sys/bus/dax/devices", Path(dax).name).resolve()
        region = next(folder for folder in device.parents if folder.name.startswith("region"))
        real = region.parent / (region / "mapping0").read_text().split(",")[0] / "nfit"
        copy = self.folder / "nfit"
        copy.mkdir()
        for attribute in real.iterdir():
            with contextlib.suppress(OSError):
                (copy / attribute.name).write_text(attribute.read_text())
        shell.run("mount", "--bind", copy, real)
        self.stack.callback(shell.run, "umount", real)
        return copy / "dirty_shutdown"

    def serve_and_die(self, memory):
        self.serve("-m", memory, "--size", "8K", "--state", self.state)
        self.server.popen.kill()
        self.server.popen.wait()

    def restart_is_refused(self, memory, message):
        self.refused(6, message,
                     *self.server_command("-m", memory, "--size", "8K", "--state", self.state))

    def test_a_count_that_has_risen_is_a_loss(self):
        count = self.mock_count(machine.dax())
        count.write_text("3\n")
        self.serve_and_die(machine.dax())
        # A run that cannot read the count does not forget it.
        count.unlink()
        self.serve_and_die(machine.dax())
        count.write_text("3\n")
        self.serve_and_die(machine.dax())
        count.write_text("4\n")
        for _ in range(2):
            self.restart_is_refused(machine.dax(),
                                    f"unsafe-shutdown count .* from 3 to 4.*remove {self.state}")
        self.state.unlink()
        self.serve_and_die(machine.dax())

    def test_the_state_of_the_first_release_is_read_whole(self):
        self.stack.callback(SAMPLE_MEMORY.unlink)
        SAMPLE_MEMORY.write_bytes(bytes(4096))
        shutil.copy(SAMPLES / "serving-0.1.0.state", self.state)
        self.restart_is_refused(SAMPLE_MEMORY, "4096 of the 8192 bytes")
        SAMPLE_MEMORY.write_bytes(bytes(8192))
        self.serve_and_die(SAMPLE_MEMORY)
        shutil.copy(SAMPLES / "lost-0.1.0.state", self.state)
        self.restart_is_refused(SAMPLE_MEMORY, "earlier run lost data .*truncated")
