# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Debian 12's compiler, libraries and kernel, with its own rdma-core and with a newer one."""

import contextlib
import hashlib
import json
import re
import shutil

import pytest

from harness import apt, build, deb, kernels, root, series
from harness.guest import Guest, Pmem, linked
from harness.host import BUILD, CHECKOUT, step

pytestmark = [pytest.mark.slow, pytest.mark.kernel(series.KERNEL)]

FOLDER = BUILD / "debian-12"
TOO_OLD = "rdma-core is too old"
COMPILE_A_FLUSH = ("echo 'void *call = ibv_wr_flush;' | "
                   "cc -include infiniband/verbs.h -fsyntax-only -xc -")


def make(title, tree, *arguments, network=False):
    step(f"{title} on Debian 12", root.DEBIAN_12.inside(
        ["env", f"PATH={root.CACHING_PATH}", "make", "-C", tree, *arguments],
        {kernels.MOUNT: kernels.get(series.KERNEL).layer}, network=network))


@pytest.fixture(scope="module")
def installed():
    """What `make install` puts on such a machine."""
    tree, stage = FOLDER / "source", FOLDER / "stage"
    shutil.rmtree(stage, ignore_errors=True)
    build.copy_checkout(tree)
    make("installing", tree, "install", f"DESTDIR={stage}", "CXXFLAGS=-Werror",
         f"KDIR={kernels.get(series.KERNEL).headers}", "CONFIG_DEBUG_INFO_BTF_MODULES=")
    return stage


@pytest.fixture(scope="module")
def rdma_core():
    """A checkout in which `make rdma-core` has run. It is kept until the script changes."""
    script = (CHECKOUT / "scripts/rdma-core.sh").read_bytes()
    tree = FOLDER / hashlib.sha256(script).hexdigest()[:12]
    if not any(tree.glob("build/rdma-core/*.deb")):
        build.copy_checkout(tree)
        make("building rdma-core", tree, "rdma-core", f"RXE_MIRROR={apt.mirror()}", network=True)
    return tree


@contextlib.contextmanager
def both_releases(tmp_path, driver="ours"):
    with linked(Guest("debian-12", kernel=series.KERNEL, userspace=root.DEBIAN_12, driver=driver,
                      pmem=[Pmem(tmp_path / "a")]),
                Guest("debian-13", kernel=kernels.DEFAULT, pmem=[Pmem(tmp_path / "b")])) as guests:
        serve(guests[1])
        yield guests


def serve(guest):
    guest.spawn(["rdma_flush_server", "-s", guest.address, "--persistent", "--allow", "any",
                 "--memory", guest.dax[0].path]).wait_for("listening")


def native_flushes(guest):
    counter = "/sys/class/infiniband/rxe0/ports/1/hw_counters/flush_persistent"
    return int(guest.run(["cat", counter]).output)


def put(client, server):
    """By the best method. Gives the one that the server's driver saw."""
    before = native_flushes(server)
    text = f"from {client.name}, after {before} native flushes"
    client.run(f"echo -n {text} | rdma_flush_client -s {server.address} put --force -")
    assert server.dax[0].read(0, len(text)) == text.encode()
    return "native" if native_flushes(server) > before else "request"


def doctor(guest, *options):
    done = guest.run(["rflush-doctor", "--json", *options], check=False)
    *findings, verdict = map(json.loads, done.output.splitlines())
    return done.status, [finding for finding in findings if not finding["ok"]], verdict


def test_it_flushes_by_request_and_serves_natively(installed, tmp_path):
    driver = build.strip(next(installed.rglob("rdma_rxe.ko")), tmp_path)
    with both_releases(tmp_path, driver) as (old, new):
        old.run(f"cp -a '{installed}/usr' / && ldconfig")
        serve(old)
        for server in old, new:
            client = f"rdma_flush_client -s {server.address}"
            old.run(f"seq 100 | {client} append && {client} verify")
        assert [put(old, old), put(old, new), put(new, old)] == ["request", "request", "native"]
        old.run(f"nbdkit -U - /usr/local/lib/nbdkit/plugins/*rflush*.so server={new.address} "
                "torn-sectors=true --run 'echo -n by way of nbdkit | nbdcopy --flush - $uri'")
        assert new.dax[0].read(0, 16) == b"by way of nbdkit"

        refused = old.run(f"rdma_flush_client -s {new.address} --method native info", check=False)
        assert refused.status == 4 and TOO_OLD in refused.output
        assert "make rdma-core" in refused.output
        status, [problem], verdict = doctor(old)
        assert (status, verdict) == (1, {"can_send": False, "can_serve": True})
        assert TOO_OLD in problem["text"]
        assert doctor(old, "--client")[0] == 4


def test_the_doctors_fix_makes_the_same_packages_native(rdma_core, tmp_path):
    packages = deb.packages(root.DEBIAN_12, FOLDER / "deb")
    with both_releases(tmp_path) as (old, new):
        old.run(["dpkg", "--install", *(packages[name] for name in (
            "librflush1", "librflush-etcd1", "rxe-flush-tools"))], 900)
        assert put(old, new) == "request"
        assert "ibv_wr_flush" in old.run(COMPILE_A_FLUSH, check=False).output

        _, [problem], _ = doctor(old)
        [install] = re.findall(r"^make rdma-core && sudo (.*)", problem["fix"])
        old.run(f"cd '{rdma_core}' && yes | {install}", 1800)
        serve(old)
        assert [put(old, old), put(old, new), put(new, old)] == ["native"] * 3
        old.run(COMPILE_A_FLUSH)
        assert doctor(old) == (0, [], {"can_send": True, "can_serve": True})
