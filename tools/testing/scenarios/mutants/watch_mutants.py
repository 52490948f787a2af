# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The tests of rflush-powercut must catch drivers whose watch breaks the model."""

import pytest
from harness import build, kernels
from harness.guest import Guest, Pmem
from scenarios.mutants.oracle_mutants import RELOAD

WATCH = "drivers/infiniband/sw/rxe/lab"
MODEL = "Cuts.test_nothing_safe_is_lost*"
# The file, the edit, and the test that must fail.
MUTANTS = {
    "any-connection": ("log.c", "piece->qpn == now->qpn", "true", MODEL),
    "words-not-lines": ("log.c", "whole_lines(now->words)", "now->words", MODEL),
    "speaks-again": ("watch.c", "watch->era + 1", "watch->era", "Cut.test_old_connections*"),
}


@pytest.mark.slow
def test_a_watch_that_breaks_the_model_is_caught(tmp_path):
    with Guest(pmem=[Pmem(tmp_path / "nvdimm")]) as guest:
        for name, (file, old, new, test) in MUTANTS.items():
            module = build.variant(kernels.chosen(), name,
                                   {f"{WATCH}/{file}": lambda text: text.replace(old, new)})
            guest.run(["sh", "-c", RELOAD, "reload", module])
            report = guest.run(["tools/testing/selftests/rxe/run.py", f"powercut/{test}"],
                               timeout=900, check=False).output
            assert "AssertionError" in report and "fail:1" in report, f"{name}:\n{report}"
