# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The commands of the power-cut tutorial, as they are printed."""

import re

import pytest
from harness.guest import Guest
from harness.host import CHECKOUT, echo

TUTORIAL = CHECKOUT / "Documentation/testing/powercut-tutorial.md"
# As in `make shell`.
MOUNT = "mkfs.ext4 -q /dev/vdc; mkdir -p /mnt/disk; mount /dev/vdc /mnt/disk\n"


@pytest.mark.slow
def test_the_tutorial_runs_as_printed(tmp_path):
    script = "".join(re.findall(r"^```sh\n(.*?)^```", TUTORIAL.read_text(), re.M | re.S))
    with open(tmp_path / "disk", "wb") as image:
        image.truncate(64 << 20)
    with Guest("ci", disks=[tmp_path / "disk"]) as guest:
        output = guest.run(["sh", "-ec", MOUNT + script], timeout=900, echo=echo).output
    for line in ("the check passed after each of 33 cuts, at 17 points",
                 "FAILED at point 4, before the response to an ATOMIC WRITE",
                 "record 1 is committed, but damaged"):
        assert line in output and line in TUTORIAL.read_text()
