# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The series for 6.1: each of its rules with the patch and without."""

import errno
import json
import re
import shutil

import pytest

from harness import series
from harness.guest import Guest, Pmem, linked
from harness.host import Failure, output

pytestmark = pytest.mark.kernel(series.KERNEL)

PATCHES = sorted(series.PATCHES.glob("*.patch"))[1:]
OLDER_OPERATIONS = ["send", "send-immediate", "write", "write-immediate", "read", "fetch-add",
                    "compare-swap", "uc-send", "uc-write", "ud-send"]
FLUSH_CAPABILITIES = 1 << 38 | 1 << 39
PLAIN, GLOBAL, PERSISTENT, UNKNOWN = 0, 1 << 8, 1 << 9, 1 << 10
REGISTER = """
import sys
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsRDMAError

def register(right):
    try:
        MR(pd, 4096, int(right)).close()
    except PyverbsRDMAError as error:
        return error.error_code
    return 0

pd = PD(Context(name="rxe0"))
print([*map(register, sys.argv[1:])])
"""


def registration_errors(guest, *rights):
    return json.loads(guest.run(["python3", "-c", REGISTER, *rights]).output)


def flush_capabilities(guest):
    flags = re.search(r"device_cap_flags_ex:\s*(\w+)", guest.run("ibv_devinfo -vd rxe0").output)
    return int(flags[1], 16) & FLUSH_CAPABILITIES


def complaints(guest):
    return re.findall(r"(\w+) lacks the FLUSH patch series", guest.run("dmesg").output)


def interoperate(requester, responder, operations):
    server = responder.spawn(["rxe_interop", responder.address])
    server.wait_for("listening")
    said = requester.run(["rxe_interop", requester.address, responder.address, *operations]).output
    server.kill()
    server.wait(check=False)
    assert re.findall(r"(\S+): ok$", said, re.MULTILINE) == operations


def put(client, server):
    """A persistent FLUSH over rdma_cm, with no other method to fall back on."""
    serving = server.spawn(["rdma_flush_server", "-s", server.address, "--once",
                            "--allow", client.address, "--memory", server.dax[0].path])
    serving.wait_for("listening")
    return client.run(f"echo -n {client.name} | "
                      f"rdma_flush_client -s {server.address} --method native put -", check=False)


def build(patches, tmp_path):
    folder = tmp_path / "patches"
    folder.mkdir(exist_ok=True)
    for patch in patches:
        shutil.copy(patch, folder)
    return output(series.command(folder, tmp_path / "out"))


def test_git_applies_it(tmp_path):
    tree = shutil.copytree(series.source(), tmp_path / "linux")
    git = ["git", "-C", tree, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in ["init"], ["add", "."], ["commit", "-m", "6.1"], ["am", *PATCHES]:
        output([*git, *command])
    assert int(output([*git, "rev-list", "--count", "HEAD"])) == 1 + len(PATCHES) == 5


@pytest.mark.slow
@pytest.mark.parametrize("count", range(1, len(PATCHES)))
def test_it_builds_after_each_patch(count, tmp_path):
    assert "keep their CRCs" in build(PATCHES[:count], tmp_path)


@pytest.mark.slow
def test_a_changed_type_fails_the_build(tmp_path):
    patch = tmp_path / "0005-enumerator.patch"
    patch.write_text("--- a/include/rdma/ib_verbs.h\n+++ b/include/rdma/ib_verbs.h\n"
                     "@@ -1300 +1300,2 @@\n"
                     "-\tIB_WR_RESERVED10,\n+\tIB_WR_RESERVED10,\n+\tIB_WR_RESERVED11,\n")
    with pytest.raises(Failure, match="lost their CRCs"):
        build([*PATCHES, patch], tmp_path)


def test_a_device_without_the_capability_refuses_flushable_regions():
    with Guest(kernel=series.KERNEL, driver="stock", series=series.NAMES) as guest:
        assert registration_errors(guest, PLAIN, GLOBAL, PERSISTENT, UNKNOWN) == [
            0, errno.EOPNOTSUPP, errno.EOPNOTSUPP, errno.EINVAL]
        guest.run("modprobe -a ib_umad ib_ipoib nvme_rdma nvmet_rdma rpcrdma ib_iser")


def test_an_unpatched_core_has_all_but_flush():
    with Guest(kernel=series.KERNEL, series=[]) as guest:
        assert complaints(guest) == ["ib_uverbs"]
        assert not flush_capabilities(guest)
        assert registration_errors(guest, PLAIN, GLOBAL) == [0, errno.EINVAL]
        interoperate(guest, guest, OLDER_OPERATIONS)


def test_without_the_cm_patch_flush_fails_over_rdma_cm(tmp_path):
    with Guest(kernel=series.KERNEL, series=["ib_uverbs"], pmem=[Pmem(tmp_path / "a")]) as guest:
        assert complaints(guest) == ["ib_cm"]
        interoperate(guest, guest, ["flush-persistent"])
        refusals = "cat /sys/class/infiniband/*/ports/1/hw_counters/flush_refused_invalid"
        assert guest.run(refusals).output.split() == ["0", "0"]
        assert put(guest, guest).status
        assert sorted(guest.run(refusals).output.split()) == ["0", "1"]


def test_a_patched_kernel_works_with_older_and_newer_peers(tmp_path):
    with linked(Guest("patched", kernel=series.KERNEL, pmem=[Pmem(tmp_path / "a")]),
                Guest("newer", kernel="6.12", pmem=[Pmem(tmp_path / "b")]),
                Guest("older", kernel=series.KERNEL, driver="stock")) as (patched, newer, older):
        assert not complaints(patched)
        assert flush_capabilities(patched) == FLUSH_CAPABILITIES
        for client, server in (patched, newer), (newer, patched):
            done = put(client, server)
            assert not done.status, done.output
            assert server.dax[0].read(0, len(client.name)) == client.name.encode()
        interoperate(patched, older, [*OLDER_OPERATIONS, "flush-ungranted"])
