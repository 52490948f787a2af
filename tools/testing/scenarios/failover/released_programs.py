# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One log goes from the released programs to a writer on etcd, and back, and there again."""

from pathlib import Path

import pytest

from harness.guest import Guest, Pmem
from scenarios.failover.lab import OPERATOR, Lab, events
from scenarios.packaging.compatibility import released_tree

REPLICAS = "a", "b", "c"

pytestmark = [pytest.mark.slow, pytest.mark.kernel("6.12")]


def lines(tag: str, count: int) -> list[str]:
    return [f"{tag}-{number:0900}" for number in range(1, count + 1)]


def test_the_released_programs_share_a_log_with_a_writer_on_etcd(tmp_path: Path) -> None:
    built = released_tree("rdma_flush_client", "rdma_flush_server")
    with Guest(pmem=[Pmem(tmp_path / name, 32 << 20) for name in REPLICAS]) as guest:
        lab = Lab(guest, REPLICAS)
        lab.serve({name: f"{dax.path} --size 1M" for name, dax in zip(REPLICAS, guest.dax)},
                  f"{built}/bin/rdma_flush_server", allow="")
        options = "--timeout 200"
        released = lab.on(OPERATOR, f"{built}/bin/rdma_flush_client {options}")
        old = f"{released} {lab.plain(REPLICAS)}"
        new = lab.on(OPERATOR, f"rdma_flush_client {options} {lab.coordinated(REPLICAS)}")
        written: list[str] = []

        def feed(tag: str, count: int) -> str:
            written.extend(lines(tag, count))
            return f"seq -f {tag}-%0900g {count}"

        def read(client: str) -> list[str]:
            return [event["data"] for event in events(guest.run(f"{client} read").output)
                    if "data" in event]

        # The released writer leaves a log that is trimmed, and wraps around the ring's end.
        guest.run(f"{feed('old', 900)} | {old} append && {old} trim 801 && "
                  f"{feed('wrapped', 400)} | {old} append")
        del written[:800]

        # A writer on etcd takes it over whole, and fills a replica that has been erased.
        guest.run(f"{new} append </dev/null")
        assert read(new) == written
        guest.run(f"{released} {lab.plain(REPLICAS[:1])} erase --force")
        follower = guest.spawn(f"{new} read --follow")
        writer = guest.spawn(f"{{ {feed('new', 200)}; sleep inf; }} | {new} append")
        follower.wait_for(f'{written[-1]}".*\n')
        guest.run(f"{new} move")

        # The released client checks and reads each replica, and then fences that writer.
        for name in REPLICAS:
            guest.run(f"{released} {lab.plain([name])} verify")
            assert read(f"{released} {lab.plain([name])}") == written
        guest.run(f"{feed('back', 50)} | {old} append")
        writer.wait_for("stale writer")

        guest.run(f"{feed('again', 50)} | {new} --method request append")
        follower.wait_for(f'{written[-1]}".*\n')
        assert [event["data"] for event in events(follower.output) if "data" in event] == written
