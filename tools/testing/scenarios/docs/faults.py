# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The fault tutorial's commands and the recipes' rules, as they are printed."""

import re

import pytest

from harness import build, kernels
from harness.guest import Guest
from harness.host import CHECKOUT, echo
from scenarios.docs.manual import blocks

TUTORIAL = "Documentation/testing/faults-tutorial.md"


@pytest.mark.slow
def test_the_fault_tutorial_and_the_recipes_run_as_printed():
    recipes = (CHECKOUT / "Documentation/testing/faults.md").read_text()
    rules = re.findall(r"(?m)^\| [^`|]+ \| `(\S+)` \|", recipes)
    assert len(rules) == 19
    with Guest("lab") as guest:
        output = guest.run(["sh", "-ec", "".join(blocks(TUTORIAL))], timeout=900, echo=echo).output
        for rule in rules:
            assert "never fired" in guest.run(
                ["rxe-lab", "run", "--fault", re.sub(",chance=.*", "", rule), "--", "true"],
                check=False).output
    shown = re.findall(r"(?m)^(FAILED at \S+ the \w+ \w+|no crash.*)",
                       (CHECKOUT / TUTORIAL).read_text())
    assert len(shown) == 4
    assert [line for line in shown if line not in output] == []


@pytest.mark.slow
def test_without_the_lab_the_driver_works_and_explains():
    module = build.variant(kernels.chosen(), "no-lab", arguments=[*build.STRICT, "RXE_LAB=n"])
    with Guest("plain", driver=module) as guest:
        guest.run("example_mistakes early-receive mended && ! example_mistakes past-the-end")
        assert "which has 4096 bytes" in guest.run("rxe-lab why").output
        assert "built with RXE_LAB=n" in guest.run("rxe-lab run -- true", check=False).output
        assert "built with RXE_LAB=n" in guest.run("rflush-doctor", check=False).output
