# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A three-member etcd's own puts, on the NVDIMMs and links that the log's replicas get.

etcd needs a filesystem, so each NVDIMM holds ext4, mounted for DAX. The client talks to the leader.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench_log import REPLICAS, RUNS, WRITERS, Figure
from benchmarks.bench_rows import Figures, figures_in
from harness.guest import Guest, Pmem
from harness.host import BUILD, say
from kselftest import etcd
from scenarios.failover.lab import Lab
from scenarios.storage.memory import make_disk

# etcd allocates two WAL files of 64 MB in advance.
NVDIMM_SIZE = 256 << 20

FIGURES = [
    Figure("etcd_sixteen", "Puts a second of a three-member etcd, 16 threads", "{:,.0f}",
           more_is_better=True),
    Figure("etcd_one", "The same, 1 thread", "{:,.0f}", more_is_better=True),
]


def name(run: int) -> str:
    return f"etcd {run}"


def _start_members(lab: Lab) -> None:
    for member, dax in zip(REPLICAS, lab.guest.dax):
        disk = make_disk(lab.guest, dax.path)
        lab.guest.run(f"mkfs.ext4 -qF -b 4096 -E lazy_itable_init=0 {disk} && "
                      f"mount --mkdir -o dax {disk} /mnt/{member}")
    for process in [lab.guest.spawn(lab.etcd_member(member, f"/mnt/{member}/etcd", REPLICAS))
                    for member in REPLICAS]:
        process.wait_for(etcd.READY, timeout=1800)


def _leader_url(lab: Lab) -> str:
    urls = ",".join(map(lab.client_url, REPLICAS))
    members = json.loads(lab.guest.run(lab.on(
        WRITERS[0], f"etcdctl --endpoints {urls} endpoint status -w json"), timeout=1800).output)
    [leader] = (one["Endpoint"] for one in members
                if one["Status"]["leader"] == one["Status"]["header"]["member_id"])
    return str(leader)


def measure(kernel: str) -> Iterator[tuple[str, Figures]]:
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch, Guest(
            "bench", kernel=kernel, icount=True,
            pmem=[Pmem(Path(scratch, one), NVDIMM_SIZE) for one in REPLICAS]) as guest:
        lab = Lab(guest, [*REPLICAS, WRITERS[0]])
        _start_members(lab)
        command = lab.on(WRITERS[0], f"rflush-etcd-puts {_leader_url(lab)}")
        for run in range(RUNS):
            figures = figures_in(guest.run(command, timeout=1800).output)
            say(f"{kernel} {name(run)}: "
                + ", ".join(f"{key} {rate:,.0f}" for key, rate in figures.items()))
            yield name(run), figures
