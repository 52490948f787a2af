# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A log on etcd keeps its promises through overlapping faults, and needs its defences for that."""

from collections import Counter
from pathlib import Path

import pytest

from harness import build
from harness.host import say
from scenarios.failover.cluster import RING_BYTES, running_cluster
from scenarios.failover.faults import Faults
from scenarios.failover.history import Violation

# Every run begins with these, in an order in which each finds the kind of writer that it needs.
OPENING = (Faults.split, Faults.blackout, Faults.zombie, Faults.laggard, Faults.move,
           Faults.mixture)
LATER = (*OPENING, Faults.stopped_server, *[Faults.mixture] * 9)
MUST_HAPPEN = ("failovers", "writers replaced alive", "removals", "catch-ups", "moves",
               "RoCE packets dropped", "etcd packets dropped")
# The file in tools/rflush, its text, and what the mutant has there.
MUTANTS = {
    "fencing": ("server/writers.cpp", "fence(backing, *backing.claimant);", ""),
    "epoch-condition": ("log/core/membership.cpp",
                        "facts.epoch != writer_.epoch || facts.writer != writer_.nonce",
                        "false"),
}


def survive(folder: Path, count: int, seed: int, programs: Path = build.PROGRAMS,
            qdisc: str = "") -> None:
    """The opening, and then more rounds until there have been `count` faults."""
    with running_cluster(folder, programs) as cluster:
        if qdisc:
            cluster.lab.shape(qdisc)
        faults = Faults(cluster, seed)
        for one in OPENING:
            faults.play(one)
        while faults.count < count:
            faults.play(faults.chance.choice(LATER))
        # A busy machine appends less, and can miss the moment at which a cut loses something.
        least = {"bytes": RING_BYTES, "bytes lost in cuts": 0 if cluster.on_stock else 1}
        for _ in range(10):
            if any(cluster.counts[what] < number for what, number in least.items()):
                faults.play(Faults.blackout)
        counts = cluster.counts + Counter({f"{kind} packets dropped": packets
                                           for kind, packets in cluster.lab.dropped().items()})
        say(f"{faults.count} faults, {cluster.history.last_promised} records: "
            + ", ".join(f"{number} {what}" for what, number in counts.items()))
        least |= dict.fromkeys(MUST_HAPPEN, 1)
        assert not [what for what, number in least.items() if counts[what] < number]


def test_the_log_keeps_its_promises_through_faults(tmp_path: Path) -> None:
    survive(tmp_path, count=0, seed=1)


@pytest.mark.slow
def test_the_log_keeps_its_promises_on_lossy_links(tmp_path: Path) -> None:
    survive(tmp_path, count=0, seed=2, qdisc="netem loss 1% delay 1ms")


@pytest.mark.slow
@pytest.mark.kernel("6.12")
@pytest.mark.parametrize("defence", MUTANTS)
def test_the_log_breaks_a_promise_without(tmp_path: Path, defence: str) -> None:
    file, old, new = MUTANTS[defence]
    programs = build.tools_variant(
        "failover-mutant", {f"tools/rflush/{file}": lambda text: text.replace(old, new)},
        ["rdma_flush_client", "rdma_flush_server"])
    with pytest.raises(Violation) as caught:
        survive(tmp_path, count=0, seed=1, programs=programs)
    say(f"without {defence}: {caught.value}")
