# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A failed sync must not be forgotten. No emulated device fails just once, so the driver does."""

import pytest

from harness import build, kernels
from harness.guest import Guest, Pmem
from harness.host import echo
from scenarios.storage.memory import SELFTESTS, SMALL, make_disk

SWITCH = "trust_memmap"
CALLS = {"drivers/infiniband/sw/rxe/mem/sync.c": "vfs_fsync_range(",
         "drivers/infiniband/sw/rxe/mem/nvdimm.c": "nvdimm_flush("}


def failing(call):
    return lambda text: '#include "params.h"\n' + text.replace(call, f"rxe_{SWITCH} || {call}")


@pytest.mark.slow
def test_a_failed_sync_stands(tmp_path):
    driver = build.variant(kernels.chosen(), "failing-syncs",
                           {path: failing(call) for path, call in CALLS.items()})
    devices = [Pmem(tmp_path / "nvdimm", SMALL), Pmem(tmp_path / "virtio", SMALL, virtio=True),
               Pmem(tmp_path / "disk", SMALL)]
    with Guest(pmem=devices, driver=driver) as guest:
        make_disk(guest, guest.dax[2].path)
        report = guest.run(["env", f"RXE_FAIL_SYNCS_BY={SWITCH}", f"{SELFTESTS}/run.py",
                            "memory/FailedSync"], timeout=900, echo=echo)
        assert "pass:4" in report.output
