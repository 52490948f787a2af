# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The log's simulator: many histories pass, and some history fails without each safety rule."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import build, root
from harness.host import jobs, output, say
from scenarios.log.droppable import build_mutant

PROGRAM = "rflush-simulator"
MOST_HISTORIES = 30_000
# The safety rules, as droppable.Steps.
ASSUMED = "(!KEPT || ({}))"
IGNORED = "(KEPT && {})"
RULES = {
    "wait for every member": (
        "progress.cpp", "std::min(end.value_or(UINT64_MAX), one.durable.tail)",
        "KEPT ? {} : std::max(end.value_or(0), one.durable.tail)"),
    "wait for a member until its removal is recorded": (
        "progress.cpp", "is_in ? Role::recorded : one.role", "KEPT || is_in ? {} : Role::learner"),
    "store the set before acknowledging": (
        "progress.cpp", "one.stored_set != set_version", IGNORED),
    "record a set only under the current epoch": (
        "membership.cpp", "(facts.epoch != writer_.epoch || facts.writer != writer_.nonce)",
        "(KEPT && {})"),
    "fence before going on": (
        "takeover.cpp", "!link.is_candidate || link.is_out()", ASSUMED),
    "go on only from a member": (
        "takeover.cpp", "is_recorded && link", "(!KEPT || is_recorded) && link"),
    "pass over a member that is being filled": (
        "takeover.cpp", "link.state().epoch >= facts.set_epoch", ASSUMED),
    "take the epoch only when complete": (
        "replicating.cpp", "state.tail >= backlog_.acknowledged().position", ASSUMED),
    "name only fenced witnesses": (
        "takeover.cpp", "!link.is_candidate || is_member(link)", ASSUMED),
    "discard only with proof": (
        "lineage.cpp", "const InSyncSet& set = replica.lineage.set;",
        "if (!KEPT) {{ return true; }} {}"),
    "notice a restored etcd": ("evidence.cpp", "    } else if (set.rank() >",
                               "    }} else if (!KEPT) {{ return; {}"),
    "notice a wiped etcd": ("evidence.cpp", "    } else if (!facts.log_exists()) {",
                            "{} if (!KEPT) {{ return; }}"),
    "notice an old copy": ("evidence.cpp", "known->end.position > source.state().tail", IGNORED),
    "know a replica by its identity": (
        "takeover.cpp", "facts.in_sync_ids.empty()", "!KEPT || {}"),
    "know a writer by its identity": ("engine.cpp", "writer_.nonce = draw();",
                                      "writer_.nonce = KEPT ? draw() : 1;"),
    "count one replica once": ("connecting.cpp", "check_identity(link);", "if (KEPT) {{ {} }}"),
    "store an inherited magic again": (
        "fencing.cpp", "\n    script.push_back(commit_of_identity(header));",
        "\nif (KEPT) {{ {} }}"),
    "store an inherited lineage again": (
        "fencing.cpp", "script.push_back(commit_of_lineage(replica));", "if (KEPT) {{ {} }}"),
    "repair damage": ("replicating.cpp", "repair(link);", "if (KEPT) {{ {} }}"),
}


def survive(histories: int, seed: int) -> None:
    """Shares them out among the cores. A violation fails, with the command that replays it."""
    build.tools(PROGRAM)
    share = -(-histories // jobs())
    commands = [root.inside([build.PROGRAMS / PROGRAM, str(seed + first),
                             str(min(share, histories - first))])
                for first in range(0, histories, share)]
    with ThreadPoolExecutor(len(commands)) as pool:
        for totals in pool.map(output, commands):
            say(", ".join(line.strip() for line in totals.splitlines()))


@pytest.fixture(scope="module")
def mutant() -> Path:
    return build_mutant(PROGRAM, "tools/rflush/log/core", RULES)


@pytest.mark.slow
@pytest.mark.kernel("6.12")
@pytest.mark.parametrize("rule", ["nothing", *RULES])
def test_the_simulator_misses_no_rule(mutant: Path, rule: str) -> None:
    histories = 100 if rule == "nothing" else MOST_HISTORIES
    done = subprocess.run(root.inside(["env", f"DROP={rule}", mutant, "1", str(histories)]),
                          capture_output=True, text=True)
    assert ("violation" in done.stdout, done.returncode) == (rule != "nothing",) * 2, done
    say(f"without '{rule}': " + "; ".join(done.stdout.splitlines()[:2]))
