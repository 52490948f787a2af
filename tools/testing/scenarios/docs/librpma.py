# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the docs tell those who come from librpma."""

import re

import pytest

from harness import root, series
from harness.guest import Guest, Pmem
from harness.host import CHECKOUT, echo

PAGE = CHECKOUT / "Documentation/driver/librpma.md"


def blocks(kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", PAGE.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", ["storage/rflush-api.md", "driver/librpma.md"])
def test_they_name_only_calls_that_librpma_has(page):
    header = (root.TREE / "usr/include/librpma.h").read_text()
    names = re.findall(r"\brpma_\w+", (PAGE.parents[1] / page).read_text())
    assert names
    assert [name for name in names if not re.search(rf"\b{name}\(", header)] == []


@pytest.mark.slow
def test_the_page_runs_as_printed(tmp_path):
    with Guest(pmem=[Pmem(tmp_path / "nvdimm")], disks=[tmp_path / "disk"]) as guest:
        guest.run("scripts/guest/disk.sh && echo N >/sys/module/rdma_rxe/parameters/disk_flush")
        output = guest.run(["bash", "-ec", "".join(blocks("sh"))], timeout=900, echo=echo).output
    shown = "".join(blocks("console")).splitlines()
    assert [line for line in output.splitlines() if "*ERROR*" not in line] == shown


@pytest.mark.slow
@pytest.mark.kernel(series.KERNEL)
def test_without_the_series_a_read_passes_for_a_flush(tmp_path):
    with Guest(kernel=series.KERNEL, series=[], pmem=[Pmem(tmp_path / "nvdimm")]) as guest:
        assert guest.run(["bash", "-ec", blocks("sh")[0]]).output == "flushed by a READ\n0\n"
