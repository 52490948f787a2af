# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A writer and two replicas, each in a guest whose power is cut at random moments."""

import random
import time

import pytest

from harness.guest import Guest, Pmem, linked
from harness.host import say, setting
from scenarios.log import log_stream
from scenarios.targets import demo

# Each boot makes device DAX of the namespace, which leaves the data where it is.
FSDAX = ("ndctl create-namespace -f -m fsdax -M mem -e namespace0.0 >/dev/null && "
         "until [ -b /dev/pmem0 ]; do sleep 0.1; done")
MOUNT = "mount -o dax /dev/pmem0 /mnt"


def guest(name, **options):
    return Guest(name, driver=setting("DRIVER", "ours"), cpus=1, memory_mib=1024, **options)


def serve(server, path):
    process = server.spawn(f"rdma_flush_server -s {server.address} -m {path} --persistent --json "
                           "--allow any")
    say(process.wait_for(r"^\{.*\n")[0].strip())
    return process


def serve_sparse_file(server, first_boot):
    server.run(f"{FSDAX} && " + (
        f"mkfs.ext4 -qF -b 4096 /dev/pmem0 && {MOUNT} && truncate -s 32M /mnt/log" if first_boot
        else f"{MOUNT} && umount /mnt && e2fsck -fn /dev/pmem0 && {MOUNT}"))
    return serve(server, "/mnt/log")


class Cluster:
    def __init__(self, writer, device, file):
        self.writer, self.device, self.file = writer, device, file
        self.replicas = [device, file]
        self.first, self.kept = 1, []
        self.device_server = serve(device, device.dax[0].path)
        serve_sparse_file(file, True)

    def cut(self, victim, tag, chance):
        """Returns how many records of this round were acknowledged."""
        stream = log_stream.append(self.writer, self.replicas, tag, chance.choice([1, 1, 4, 16]))
        stream.wait_for(r"(^acknowledged \d+\n){20}")
        time.sleep(chance.uniform(0, 0.3))
        victim.kill()
        victim.boot()
        if victim is self.writer:
            # It said no goodbye: only a probe can tell the server that it is gone.
            self.device_server.wait_for(r'"disconnect".*\n\Z')
        else:
            stream.kill()
            stream.wait(check=False)
        if victim is self.device:
            self.device_server = serve(victim, victim.dax[0].path)
        if victim is self.file:
            serve_sparse_file(victim, False)
        return log_stream.acknowledged(stream) - (self.first + len(self.kept) - 1)

    def round(self, victim, tag, chance):
        acknowledged = self.cut(victim, tag, chance)
        assert acknowledged >= 20
        # Each replica alone, before any writer has repaired it.
        counts = []
        for replica in self.replicas:
            found = log_stream.read(self.writer, replica)
            counts.append(len(found) - len(self.kept))
            assert counts[-1] >= acknowledged, f"{replica.name} lost acknowledged records"
            assert found == self.kept + log_stream.lines(tag, counts[-1])
        # A new writer, which also keeps the log short.
        self.first += len(self.kept) + acknowledged - 1
        self.kept = log_stream.lines(tag, max(counts))[acknowledged - 1:]
        self.writer.run(f"{log_stream.client(self.replicas)} trim {self.first}")
        assert [log_stream.read(self.writer, one) for one in self.replicas] == [self.kept] * 2
        say(f"{tag}, of {victim.name}: {acknowledged} records acknowledged, {counts} found")


def survive(folder, cuts, seed):
    chance = random.Random(seed)
    with linked(guest("writer"), *(guest(name, pmem=[Pmem(folder / name, 64 << 20)])
                                   for name in ("device", "file"))) as guests:
        cluster = Cluster(*guests)
        for number in range(cuts):
            cluster.round(guests[number] if number < len(guests) else chance.choice(guests),
                          f"cut-{number + 1}", chance)


def test_no_acknowledged_record_is_lost(tmp_path):
    survive(tmp_path, cuts=3, seed=1)


@pytest.mark.slow
def test_a_file_on_a_disk_outlives_the_page_cache(tmp_path):
    disk = tmp_path / "disk"
    with disk.open("wb") as image:
        image.truncate(64 << 20)
    drive = f"file={str(disk).replace(',', ',,')},format=raw,if=none,id=data"
    with guest("server", qemu_args=["-drive", drive, "-device", "virtio-blk,drive=data,addr=16"]
               ) as server:
        server.run("mkfs.ext4 -q /dev/vdc && mount /dev/vdc /mnt")
        serve(server, "/mnt/file --size 4M")
        server.run(f"rdma_flush_client -s {server.address} put /bin/bash --offset 1001")
        server.kill()
        server.boot()
        server.run("mount /dev/vdc /mnt && cmp -i 0:1001 -n $(stat -c %s /bin/bash) "
                   "/bin/bash /mnt/file")


@pytest.mark.slow
def test_the_demo(tmp_path):
    demo.demonstrate(tmp_path)
