# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The recording disk must catch drivers that are built to lie, on every kind of disk."""

import re

import pytest
from harness import build, kernels
from harness.guest import Guest
from harness.host import echo

MEM = "drivers/infiniband/sw/rxe/mem"
SYNC = "vfs_fsync_range(own, first, last, true)"
SUITES = "RawDevice", "Ext4Cut", "XfsCut", "BtrfsCut"
# The file, the edit, and the test that must fail.
MUTANTS = {
    "no-sync": ("sync.c", SYNC, "0", "test_each_flush_is_kept"),
    "no-cache-flush": ("sync.c", SYNC, "file_write_and_wait_range(own, first, last)",
                       "test_each_flush_is_kept"),
    "forgets-an-error": ("file.c", "filemap_check_wb_err(mapped->f_mapping, file->errors_seen)",
                         "0", "test_a_failed_write_back_is_never_acknowledged"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MUTANTS)
def test_the_recording_disk_catches(name, tmp_path):
    file, old, new, test = MUTANTS[name]
    module = build.variant(kernels.chosen(), name,
                           {f"{MEM}/{file}": lambda text: text.replace(old, new)})
    with Guest(driver=module, disks=[tmp_path / "disk"]) as guest:
        for suite in SUITES:
            report = guest.run(["env", "-u", "RXE_SLOW", "tools/testing/selftests/rxe/run.py",
                                f"disk/{suite}.{test}"], timeout=900, check=False).output
            verdict = re.search(r"AssertionError: .*(a power cut loses data.*)", report)
            assert verdict, f"{name} was not caught by {suite}:\n{report}"
            echo(f"{name}, {suite}: {verdict[1]}\n")
