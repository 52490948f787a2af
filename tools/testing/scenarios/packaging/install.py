# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""`make test-install`: install in a clean guest, write durably, remove, and find stock again."""

import subprocess

import pytest

from harness import deb, kernels, root, series
from harness.guest import Guest, Pmem
from harness.host import CHECKOUT, output, step
from scenarios.packaging.python_module import use_module

pytestmark = pytest.mark.install

HOUR = 3600
OURS = "/sys/module/rdma_rxe/parameters/implementation"
PROGRAM = """
#include <rflush/rflush.hpp>
int main() { return rflush::parse_endpoint("host:7", 1).port != 7; }
"""


def outside(guest, command):
    """Run with neither the checkout nor its programs in reach."""
    return guest.run(f"set -e; cd /; PATH={root.PATH}; unset PYTHONPATH\n{command}", HOUR).output


def our_files(guest):
    return outside(guest, "find /usr /etc /var/lib/dkms /lib/modules/ -xdev -name '*rflush*' "
                          "-o -name 'rxe-flush*' -o -name 'rdma_flush*' -o -name 'rxe-link*'")


def load(guest):
    outside(guest, "modprobe -a rdma_ucm rdma_rxe\n"
                   "ip link add dummy0 up type dummy\n"
                   "ip address add 192.0.2.1/24 dev dummy0\n"
                   "rdma link add rxe0 type rxe netdev dummy0")


def write_through_a_block_device(guest):
    server = guest.spawn(f"cd /; PATH={root.PATH} exec rdma_flush_server -s 192.0.2.1:7472 "
                         f"--persistent --memory {guest.dax[0].path}")
    server.wait_for("listening")
    outside(guest, "man -w nbdkit-rflush-plugin; modprobe nbd\n"
                   "udevadm test /sys/block/nbd0 2>&1 | grep 60-rflush-nbd.rules\n"
                   "nbdkit -U - rflush server=192.0.2.1:7472 torn-sectors=true --run '"
                   "nbd-client -unix $unixsocket /dev/nbd0 && "
                   "echo -n a block | dd of=/dev/nbd0 seek=1 conv=fsync && "
                   "nbd-client -d /dev/nbd0'")
    server.kill()
    server.wait(check=False)
    assert guest.dax[0].read(512, 7) == b"a block"


def write_durably(guest):
    load(guest)
    assert outside(guest, f"cat {OURS}") == "rxe-flush\n"
    server = guest.spawn(f"cd /; PATH={root.PATH} rdma_flush_server -s 192.0.2.1 --once "
                         f"--persistent --memory {guest.dax[0].path}")
    server.wait_for("listening")
    outside(guest, "echo -n installed | rdma_flush_client -s 192.0.2.1 --method native put -")
    server.wait()
    assert guest.dax[0].read(0, 9) == b"installed"
    write_through_a_block_device(guest)
    outside(guest, "man -w rdma_flush_client; id rflush\n"
                   f"echo '{PROGRAM}' | g++ -std=c++20 -xc++ - -o /tmp/user "
                   "$(pkg-config --cflags --libs rflush)\n/tmp/user")
    outside(guest, "ip link del dummy0; modprobe -r rdma_rxe")


def find_stock_working(guest):
    assert our_files(guest) == ""
    load(guest)
    outside(guest, f"test ! -e {OURS}\n"
                   "ibv_rc_pingpong -g1 -n10 -e & \n"
                   "until ss -Hltn sport 18515 | grep -q .; do sleep 1; done\n"
                   "ibv_rc_pingpong -g1 -n10 -e 192.0.2.1; wait $!")


def clean_guest(tmp_path):
    return Guest(kernel=kernels.DEFAULT, driver=None, pmem=[Pmem(tmp_path / "nvdimm")])


@pytest.fixture(scope="module")
def packages():
    return deb.packages()


def test_packages(packages, tmp_path):
    names = [name for name in packages if not name.endswith("-dbgsym")]
    with clean_guest(tmp_path) as guest:
        assert our_files(guest) == ""
        guest.run(["dpkg", "--path-include=/usr/share/man/*", "--install",
                   *map(packages.get, names)], HOUR)
        write_durably(guest)
        guest.run(["dpkg", "--purge", *names], HOUR)
        find_stock_working(guest)


def test_the_nbdkit_package(packages, tmp_path):
    """On the kernel's own driver, so that it needs no DKMS."""
    names = "librflush1", "rxe-flush-tools", "nbdkit-plugin-rflush"
    with clean_guest(tmp_path) as guest:
        guest.run(["dpkg", "--path-include=/usr/share/man/*", "--install",
                   *map(packages.get, names)], HOUR)
        load(guest)
        write_through_a_block_device(guest)
        guest.run(["dpkg", "--purge", *names], HOUR)
        assert our_files(guest) == ""


def test_the_lab_package(packages):
    """With no other package of ours."""
    with Guest(kernel=kernels.DEFAULT) as guest:
        guest.run(["dpkg", "--path-include=/usr/share/*", "--install", packages["rxe-lab"]], HOUR)
        guest.run(r"""set -e; export PATH=/usr/bin:/usr/sbin; cd /tmp; man -w rxe-lab
            printf '%s\n' 'pytest_plugins = ["rxe_lab"]' 'def test_it(rxe_lab):' \
                '    assert rxe_lab.run(["ibv_devinfo"], "verb,op=open_device").status' >test_it.py
            PYTHONPATH= python3 -m pytest -q test_it.py
            dpkg --purge rxe-lab; ! ls -d /usr/share/rxe-lab /usr/bin/rxe-lab""")


def test_python_package(packages, tmp_path):
    """With no other package of ours, and so with no wait for DKMS."""
    with Guest(kernel=kernels.DEFAULT, pmem=[Pmem(tmp_path / "nvdimm")]) as guest:
        before = our_files(guest)
        guest.run(["dpkg", "--install", packages["python3-rflush"]], HOUR)
        use_module(guest, "/usr", "/usr/share/doc/python3-rflush/examples")
        guest.run(["dpkg", "--purge", "python3-rflush"], HOUR)
        assert our_files(guest) == before


def test_clone(tmp_path):
    clone, kernel = tmp_path / "clone", kernels.get(kernels.DEFAULT)
    output(["git", "clone", CHECKOUT.as_uri(), clone])
    # Emulated compilers would take half an hour, so the guest finds their work done.
    make = ["make", "-C", clone, f"KDIR={kernel.headers}", "CONFIG_DEBUG_INFO_BTF_MODULES="]
    step("building the clone", root.inside(
        ["env", f"PATH={root.CACHING_PATH}", "CCACHE_DIR=/ccache", *make, "modules", "tools"],
        {kernels.MOUNT: kernel.layer}))

    stage = tmp_path / "a stage"
    for target, expected in ("install", 1), ("uninstall", 0):
        output(root.inside(["env", f"PATH={root.CACHING_PATH}", *make, target, f"DESTDIR={stage}",
                            "PREFIX=/opt/x"], {kernels.MOUNT: kernel.layer}))
        assert len([*stage.glob("opt/x/bin/rflush-doctor")]) == expected
        assert len([*stage.glob(f"lib/modules/{kernel.release}/**/rdma_rxe.ko")]) == expected
        units = "".join(unit.read_text() for unit in stage.glob("opt/x/lib/systemd/system/*"))
        assert units.count('ExecStart="/opt/x/') == 2 * expected
    assert not [path for path in stage.rglob("*") if not path.is_dir()]

    with clean_guest(tmp_path) as guest:
        guest.run([*make, "install"], HOUR)
        write_durably(guest)
        guest.run([*make, "uninstall"], HOUR)
        find_stock_working(guest)


def test_dkms_builds_the_series(packages, tmp_path):
    """In the root, not in a guest: emulation would take an hour over the source's tarball."""
    kernel = kernels.get(series.KERNEL)
    for name in "rxe-flush-dkms", "rxe-flush-series-dkms":
        subprocess.check_call(["dpkg-deb", "-x", packages[name], tmp_path])
    (tmp_path / "dkms").mkdir()
    for source in (tmp_path / "usr/src").iterdir():
        step(f"building {source.name} with DKMS", root.inside(
            ["env", "SOURCE=/linux", "dkms", "build", "/".join(source.name.rsplit("-", 1)),
             "-k", kernel.release, "--kernelsourcedir", kernel.headers,
             "--sourcetree", source.parent, "--dkmstree", tmp_path / "dkms"],
            {kernels.MOUNT: kernel.layer, "/linux": series.source()}))
    assert {path.name for path in tmp_path.glob("dkms/*/[0-9]*/*/*/module/*.ko")} == {
        "rdma_rxe.ko", "ib_uverbs.ko", "ib_cm.ko"}
