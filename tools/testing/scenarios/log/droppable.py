# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One build of a program for all its mutants: $DROP names the step that it leaves out."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from harness import build

# By name: a step's file, its text, and what a mutant has there. In that, KEPT is false if $DROP
# names the step, and {} is the text.
Steps = Mapping[str, tuple[str, str, str]]


def _mutated(steps: Steps, name: str, text: str) -> str:
    for step, (file, old, new) in steps.items():
        if name == file:
            assert text.count(old) == 1, f"cannot find '{step}' in {name}"
            kept = f'(std::string_view(getenv("DROP")) != "{step}")'
            text = text.replace(old, new.replace("KEPT", kept).format(old))
    return text


def build_mutant(program: str, folder: str, steps: Steps) -> Path:
    """The steps' files are in that folder of the checkout."""
    edits = {f"{folder}/{file}": partial(_mutated, steps, file) for file, _, _ in steps.values()}
    return build.tools_variant("log-mutants", edits, [program]) / program
