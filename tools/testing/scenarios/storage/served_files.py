# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A served DAX file, whose native FLUSH never passes through the server."""

import pytest

from harness.guest import Guest, Pmem

CLIENT = "rdma_flush_client -s 192.0.2.2 --method native"
MOUNT = ("ndctl create-namespace -f -m fsdax -M mem -e namespace0.0 && "
         "mkfs.ext4 -qF -b 4096 /dev/pmem0 && mount -o dax=always /dev/pmem0 /mnt")


@pytest.mark.slow
def test_a_dax_file_can_be_served_a_second_time(tmp_path):
    with Guest(pmem=[Pmem(tmp_path / "nvdimm", 64 << 20)]) as guest:
        guest.run(MOUNT)
        for _ in range(2):
            server = guest.spawn("exec rdma_flush_server -s 192.0.2.2 -m /mnt/file --size 16M")
            server.wait_for("persistent flush: native")
            guest.run(f"head -c 16M /dev/urandom | {CLIENT} put -")
            server.kill()
            server.wait(check=False)


@pytest.mark.slow
@pytest.mark.parametrize(("mishap", "reason"), [("rm /mnt/log", "was deleted"),
                                                ("cp /bin/bash /mnt/log", "was truncated")])
def test_appends_to_a_lost_dax_file_are_not_acknowledged(tmp_path, mishap, reason):
    with Guest(pmem=[Pmem(tmp_path / "nvdimm", 64 << 20)]) as guest:
        guest.run(f"{MOUNT} && mkfifo /tmp/go")
        server = guest.spawn("rdma_flush_server -s 192.0.2.2 -m /mnt/log --size 64K")
        server.wait_for("persistent flush: native")
        writer = guest.spawn(f"(echo one; cat /tmp/go) | {CLIENT} append")
        writer.wait_for("acknowledged 1")
        guest.run(mishap)
        server.wait_for(reason)
        guest.run("echo two >/tmp/go")
        assert writer.wait(check=False).status != 0
        assert "acknowledged 2" not in writer.output
        assert reason in guest.run(f"{CLIENT} info", check=False).output
