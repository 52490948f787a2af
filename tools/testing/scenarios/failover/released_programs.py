# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A log that the released programs are writing goes on with these, on the released servers."""

from pathlib import Path

import pytest

from harness.guest import Guest, Pmem
from scenarios.failover.lab import OPERATOR, Lab, events
from scenarios.packaging.compatibility import released_tree

REPLICAS = "a", "b", "c"

pytestmark = [pytest.mark.slow, pytest.mark.kernel("6.12")]


def lines(tag: str, count: int) -> list[str]:
    return [f"{tag}-{number:0900}" for number in range(1, count + 1)]


def test_the_released_programs_hand_their_log_over(tmp_path: Path) -> None:
    built = released_tree("rdma_flush_client", "rdma_flush_server")
    with Guest(pmem=[Pmem(tmp_path / name, 32 << 20) for name in REPLICAS]) as guest:
        lab = Lab(guest, REPLICAS)
        lab.serve({name: f"{dax.path} --size 1M" for name, dax in zip(REPLICAS, guest.dax)},
                  f"{built}/bin/rdma_flush_server", allow="")
        options = "--timeout 200"
        old, new = (lab.on(OPERATOR, f"{folder}rdma_flush_client {options}")
                    for folder in (f"{built}/bin/", ""))
        plain, log = lab.plain(REPLICAS), lab.coordinated(REPLICAS)
        written: list[str] = []

        def feed(tag: str, count: int) -> str:
            written.extend(lines(tag, count))
            return f"seq -f {tag}-%0900g {count}"

        def read(client: str) -> list[str]:
            return [event["data"] for event in events(guest.run(f"{client} read").output)
                    if "data" in event]

        # The released writers leave a log that is trimmed, and wraps around the ring's end.
        guest.run(f"{feed('old', 900)} | {old} {plain} append && {old} {plain} trim 801")
        del written[:800]
        writer = guest.spawn(f"{{ {feed('wrapped', 400)}; sleep inf; }} | {old} {log} append")
        writer.wait_for('"acknowledged":1300')

        # Following it and asking for a trim do not disturb the released writer.
        follower = guest.spawn(f"{new} {log} read --follow")
        follower.wait_for(f'{written[-1]}".*\n')
        guest.run(f"{new} {log} trim 802")
        assert read(f"{old} {log}") == written[1:]
        writer.kill()

        guest.run(f"{feed('new', 200)} | {new} {log} append && "
                  f"{feed('by-request', 50)} | {new} {log} --method request append")
        for command in f"{plain} append", f"{log} append", f"{lab.plain(REPLICAS[:1])} read":
            refusal = guest.run(f"echo lost | {old} {command}", check=False)
            assert refusal.status == 7 and "upgrade" in refusal.output, refusal
        for name in REPLICAS:
            assert read(f"{new} {lab.plain([name])}") == written[1:]
        follower.wait_for(f'{written[-1]}".*\n')
        assert [event["data"] for event in events(follower.output) if "data" in event] == written
