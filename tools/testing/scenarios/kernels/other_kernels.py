# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Kernels that the driver is built for, without a warning, and that no other test runs."""

import pytest

from harness import build, kernels
from harness.host import Failure, output

pytestmark = [pytest.mark.slow, pytest.mark.kernel(kernels.DEFAULT)]


@pytest.mark.parametrize("name", [kernels.UNSTABLE, *kernels.ARM64])
def test_the_driver_builds_and_writes_caches_back(name):
    """A kernel without that call has an empty one inline, and the driver then refuses all DAX."""
    module = build.module(name)
    assert ("AArch64" in output(["readelf", "-h", module])) == (name in kernels.ARM64)
    assert "UND arch_wb_cache_pmem" in output(["readelf", "-sW", module])


@pytest.mark.parametrize("option", ["INFINIBAND", "INFINIBAND_USER_ACCESS", "CRC32"])
def test_the_build_names_what_the_kernel_lacks(option, capfd):
    lack = f"#undef CONFIG_{option}\n#undef CONFIG_{option}_MODULE\n"
    with pytest.raises(Failure):
        build.variant(kernels.DEFAULT, "lacking", {"include/compat/probes.c": lack.__add__})
    assert f"rdma_rxe needs a kernel with CONFIG_{option}" in capfd.readouterr().err
