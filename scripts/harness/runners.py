# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The kinds of test, each run on one kernel with its output shown."""

import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from . import build, interactive, root, scenarios
from .host import BUILD, CHECKOUT, echo, jobs, number_setting, say, setting

_RUN = CHECKOUT / "tools/testing/selftests/rxe/run.py"
_FUZZERS = ("rxe-fuzz-packet", "rxe-fuzz-wqe", "rflush-fuzz-handshake")


def host_tests() -> int:
    """What CMake's add_test() declares: these need no RDMA device."""
    build.tools()
    return subprocess.call(root.inside([
        "ctest", "--test-dir", build.TOOLS, "--output-on-failure", "--no-tests=error",
        "--parallel", "4",  # those on etcd mostly wait for leases and time-outs
        "--timeout", "600", "-R", setting("TEST") or "."]))


def selftests() -> int:
    """tools/testing/selftests/rxe, in one guest."""
    options = ["--stock"] if setting("DRIVER") == "stock" else []
    with interactive.described_guest() as guest:
        # The runner bounds each test; this is for a guest that hangs whole.
        process = guest.spawn([_RUN, *options, *shlex.split(setting("TEST"))], echo)
        process.wait_while_talking(3900 if setting("RXE_SLOW") or guest.kernel == "debug" else 600)
        if process.status:
            guest.keeps_console = True
            say(f"the guest's console is in {guest.console}")
        guest.check_kernel_log()
        guest.check_leaks()
        return process.status or 0


def scenario_tests() -> int:
    """pytest on tools/testing/scenarios; selection.py decides which of them."""
    build.chosen_tools()
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        return subprocess.call([
            sys.executable, "-m", "pytest", "-p", "harness.selection", "-p", "harness.failures",
            "-v", "-rfEs", "--tb=short", "--durations=10", "--no-header",
            f"--basetemp={scratch}/pytest",
            *(["-k", setting("TEST")] if setting("TEST") else []), scenarios.FOLDER])


def fuzz() -> int:
    """Each libFuzzer program for DURATION seconds, on a corpus that is kept."""
    seconds = number_setting("DURATION", 60)
    tree = BUILD / "fuzz"
    build.cmake(tree, ["-DRXE_FUZZ=ON", "-DCMAKE_C_COMPILER=clang",
                       "-DCMAKE_CXX_COMPILER=clang++"], _FUZZERS)

    def survives(name: str) -> bool:
        corpus = tree / "corpus" / name
        os.makedirs(corpus, exist_ok=True)
        return not subprocess.call(root.inside([
            tree / "bin" / name, corpus, f"-max_total_time={seconds}", "-timeout=30",
            "-verbosity=0", "-print_final_stats=1", f"-artifact_prefix={tree}/{name}-"]))

    say(f"fuzzing with {', '.join(_FUZZERS)}, {seconds} s each ...")
    with ThreadPoolExecutor(jobs()) as pool:
        return not all([*pool.map(survives, _FUZZERS)])
