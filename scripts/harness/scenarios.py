# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""tools/testing/scenarios/: host programs that drive guests."""

import runpy
import shlex
import sys

from . import build
from .host import CHECKOUT, setting

FOLDER = CHECKOUT / "tools/testing/scenarios"


def program(name: str) -> None:
    """Run NAME.py as a script, with ARGS."""
    build.chosen_tools()
    sys.path.insert(0, str(FOLDER))
    sys.argv[1:] = shlex.split(setting("ARGS"))
    runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
