# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The series for 6.1: each of its rules with the patch and without."""

import errno
import json
import shutil

import pytest

from harness import series
from harness.guest import Guest
from harness.host import Failure, output

pytestmark = pytest.mark.kernel(series.KERNEL)

PATCHES = sorted(series.PATCHES.glob("*.patch"))[1:]
RUN = "tools/testing/selftests/rxe/run.py"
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
