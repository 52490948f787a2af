# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Host programs that drive guests: the scenarios and the benchmarks."""

import runpy
import shlex
import sys

from . import build
from .host import CHECKOUT, setting

FOLDER = CHECKOUT / "tools/testing/scenarios"
# Where they import from. setup.cfg gives pytest the same folders.
_IMPORT_PATH = "tools", "tools/testing", "tools/testing/selftests/rxe"
PROGRAMS = {"bench": "benchmarks.bench", "profile": "benchmarks.profile",
            "demo": "scenarios.targets.demo", "soak": "scenarios.targets.soak"}


def program(name: str) -> None:
    """Run one of PROGRAMS as a script, with ARGS."""
    if name != "demo":  # It builds the few programs that it runs.
        build.chosen_tools()
    sys.path[:0] = [str(CHECKOUT / folder) for folder in _IMPORT_PATH]
    sys.argv[1:] = shlex.split(setting("ARGS"))
    runpy.run_module(PROGRAMS[name], run_name="__main__")
