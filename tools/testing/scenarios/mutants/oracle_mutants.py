# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The durability oracle must catch drivers that are built to lie."""

import re

import pytest
from harness import build, kernels
from harness.guest import Guest, Pmem
from harness.host import echo

LINES = "drivers/infiniband/sw/rxe/mem/lines.h"
FLUSH = "drivers/infiniband/sw/rxe/responder/flush.c"
WRITE_BACK = "arch_wb_cache_pmem(start, size);"
PLACE = "place_range(resp, pkt, &range);"
MUTANTS = {
    "no-write-back": (LINES, WRITE_BACK, ""),
    "a-line-short": (LINES, WRITE_BACK, "if (size > 64) arch_wb_cache_pmem(start, size - 64);"),
    "answers-first": (FLUSH, PLACE, "(answer_done(resp, pkt->psn), "
                      f"rxe_sender_finish(&resp->engine.sender), 0) ?: {PLACE}"),
}
RELOAD = """rmmod rdma_rxe && insmod "$1" && rdma link add rxe0 type rxe netdev veth0 &&
            rdma link add rxe1 type rxe netdev veth1"""


def mutant(name):
    path, old, new = MUTANTS[name]
    return build.variant(kernels.chosen(), name, {path: lambda text: text.replace(old, new)},
                         build.STRICT)


@pytest.mark.slow
def test_the_oracle_catches_each_mutant(tmp_path):
    modules = {name: mutant(name) for name in MUTANTS}
    with Guest(pmem=[Pmem(tmp_path / "nvdimm")]) as guest:
        for name, module in modules.items():
            guest.run(["sh", "-c", RELOAD, "reload", module])
            report = guest.run("tools/testing/selftests/rxe/run.py oracle/OnTheWire",
                               timeout=900, check=False).output
            verdict = re.search(r"AssertionError: (\d+ violations.*)", report)
            assert verdict, f"{name} was not caught:\n{report}"
            echo(f"{name}: {verdict[1]}\n")
