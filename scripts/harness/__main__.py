# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The Makefile's targets. Their variables arrive in the environment."""

import argparse
import functools
import signal
import sys
from collections.abc import Callable

from . import build, deb, interactive, kernels, lint, root, runners, scenarios, series, stages
from .host import Failure, say, setting


def _build() -> None:
    if setting("TARGET") in ("", "module"):
        build.module(kernels.chosen())
        if kernels.chosen() == series.KERNEL:
            series.modules()
    build.chosen_tools()


def _kernel() -> None:
    kernels.get(kernels.chosen())


TARGETS: dict[str, Callable[[], int | None]] = {
    "build": _build,
    "deb": deb.main,
    "format": lint.reformat,
    "fuzz": runners.fuzz,
    "lint": lint.main,
    "run": interactive.run,
    "shell": interactive.shell,
    "test": stages.test,
    "test-all": stages.test_all,
    "test-debug": stages.test_debug,
    "test-install": stages.test_install,
    **{name: functools.partial(scenarios.program, name) for name in scenarios.PROGRAMS},
    # The stages of `make test`.
    "root": root.prepare,
    "kit": root.KIT.prepare,
    "kernel": _kernel,
    "tools": build.tools,
    "host-tests": runners.host_tests,
    "selftests": runners.selftests,
    "scenarios": runners.scenario_tests,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="harness", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    target = parser.parse_args().target
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return TARGETS[target]() or 0
    except Failure as failure:
        say(f"make {target}: {failure}")
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


sys.exit(main())
