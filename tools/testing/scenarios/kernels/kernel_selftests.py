# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The rxe selftests of Linux 7.3, from Debian's source package, on our driver."""

import shutil

import pytest

from harness import kernels
from harness.guest import Guest

pytestmark = pytest.mark.slow

SELFTESTS = "tools/testing/selftests"
SCRIPTS = ["rxe_ipv6.sh", "rxe_rping_between_netns.sh", "rxe_socket_with_netns.sh",
           "rxe_test_NETDEV_UNREGISTER.sh", "rxe_sent_rcvd_bytes.sh", "rxe_netns_names.sh"]
# The scripts load and unload the module by name.
IS_OURS = "modprobe rdma_rxe && grep -qx rxe-flush /sys/module/rdma_rxe/parameters/implementation"


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    source = kernels.get("7.3").unpack(f"{SELFTESTS}/rdma", f"{SELFTESTS}/kselftest")
    return shutil.copytree(source / SELFTESTS, tmp_path_factory.mktemp("linux") / "tests") / "rdma"


@pytest.fixture(scope="module")
def guest():
    with Guest() as booted:
        # The scripts want the names veth0, rxe0 and rxe1, and port 4791 closed.
        booted.run("rdma link delete rxe0 && rdma link delete rxe1 && ip link delete veth0")
        yield booted


@pytest.mark.parametrize("script", SCRIPTS)
def test_script_passes(scripts, guest, script):
    if script == "rxe_netns_names.sh" and guest.kernel != "7.3":
        pytest.skip("this kernel's RDMA core has no device names per namespace")
    guest.run(IS_OURS)
    guest.run("modprobe tun")  # No udev is there to load it on demand.
    guest.run(["bash", scripts / script])
    guest.run(IS_OURS)
