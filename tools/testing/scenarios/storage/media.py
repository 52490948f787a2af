# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Bad blocks, which last until a reboot; and the library's verdicts without our driver."""

import pytest

from harness.guest import Guest, Pmem
from harness.host import echo
from scenarios.storage.memory import SELFTESTS, SMALL, make_disk


def test_no_flush_succeeds_over_a_known_bad_block(tmp_path):
    with Guest(pmem=[Pmem(tmp_path / name, SMALL) for name in ("first", "spare", "disk")]) as guest:
        make_disk(guest, guest.dax[2].path)
        report = guest.run(["env", "RXE_SPOIL_NVDIMMS=1", f"{SELFTESTS}/run.py", "memory/BadBlock"],
                           timeout=900, echo=echo)
        assert "skip:0" in report.output
        guest.check_leaks()


@pytest.mark.slow
def test_the_library_judges_media_alike_over_stock(tmp_path):
    with Guest(driver="stock", disks=[tmp_path / "disk"]) as guest:
        report = guest.run([f"{SELFTESTS}/run.py", "--stock", "disk/Verdict"],
                           timeout=1800, echo=echo)
        assert "skip:0" in report.output
