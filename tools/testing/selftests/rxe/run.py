#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Run the rxe selftests on the loaded driver and report them as KTAP."""

import argparse
import contextlib
import os
import signal
import sys
import time
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

from kselftest import ktap, machine
from kselftest.group import Group, GroupError, discover
from kselftest.kernel_log import KernelLog
from kselftest.ktap import Outcome, Verdict
from kselftest.waiting import IS_DEBUG_KERNEL

# The kernel's own driver logs each failed verb and work request, and 6.1's each ACK that it
# cannot send.
STOCK_CHATTER = r"^\w+: (\w+#\d+ )?\w+: |^rdma_rxe: Failed sending ACK$"
USAGE_ERROR = 2
ENVIRONMENT = """environment:
  RXE_DEV        the device to test (required)
  RXE_PEER_DEV   a second device that reaches it (default: RXE_DEV)
  RXE_DAX        a device-DAX node on persistent memory; the tests overwrite it
  RXE_DISK       a disk of at least 2 GiB; the tests overwrite it
  RXE_SCRATCH=1  the machine is disposable: tests may add links and load modules
  RXE_SLOW=1     run the slow tests too"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=ENVIRONMENT,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN",
                        help="a group, a suite, a test or a glob: verbs, Flush, 'clients/*rping*'")
    parser.add_argument("--without", action="append", default=[], metavar="PATTERN",
                        help="leave these tests out")
    parser.add_argument("--list", action="store_true", help="print the tests' names")
    parser.add_argument("--stock", action="store_true", help="expect the kernel's own rdma_rxe")
    parser.add_argument("--timeout", type=float, metavar="SECONDS",
                        default=3600 if machine.is_slow() or IS_DEBUG_KERNEL else 180,
                        help="for each test (default: %(default)s)")
    return parser.parse_args()


def matches(pattern: str, group: str, test: str) -> bool:
    return any(fnmatchcase(name, pattern + rest)
               for name in (f"{group}/{test}", test) for rest in ("", "/*", ".*"))


def select(patterns: list[str], without: list[str],
           stack: contextlib.ExitStack) -> dict[Group, list[str]]:
    """Start the groups that the patterns can match, and choose their tests."""
    directories = discover(Path(__file__).resolve().parent)
    named = {pattern.split("/")[0] for pattern in patterns}
    if named <= {directory.name for directory in directories}:
        directories = [directory for directory in directories if directory.name in named]
    groups = [stack.enter_context(Group(directory)) for directory in directories]
    for pattern in patterns:
        if not any(matches(pattern, g.name, test) for g in groups for test in g.tests):
            print(f"no test matches {pattern!r}; --list prints the names", file=sys.stderr)
            sys.exit(USAGE_ERROR)
    chosen = {g: [test for test in g.tests if any(matches(p, g.name, test) for p in patterns)
                  and not any(matches(p, g.name, test) for p in without)]
              for g in groups}
    return {group: tests for group, tests in chosen.items() if tests}


def wrong_driver(stock: bool) -> str | None:
    expected = machine.STOCK if stock else machine.OURS
    loaded = machine.driver()
    return None if loaded == expected else f"expected {expected}, but found {loaded}"


def run_test(group: Group, test: str, last: bool, log: KernelLog,
             arguments: argparse.Namespace) -> Outcome:
    start = time.monotonic()
    outcome = group.run(test, arguments.timeout)
    if last and (complaints := group.finish()):
        outcome.fail("the group's clean-up failed", complaints)
    outcome.seconds = time.monotonic() - start
    expected = outcome.expected_messages + ([STOCK_CHATTER] if arguments.stock else [])
    if warnings := log.warnings(expected):
        outcome.fail("the kernel warned", warnings)
    if problem := wrong_driver(arguments.stock):
        outcome.fail(problem)
    return outcome


def run_all(selection: dict[Group, list[str]], arguments: argparse.Namespace) -> Verdict:
    report = ktap.Report(len(selection))
    log = KernelLog()
    if not log.readable:
        report.note("cannot read /dev/kmsg, so kernel warnings go unnoticed: run as root")
    totals: Counter[Verdict] = Counter()
    failed = []
    for group, tests in selection.items():
        inner = ktap.Report(len(tests), subtest=group.name)
        for test in tests:
            outcome = run_test(group, test, test == tests[-1], log, arguments)
            inner.add(f"{group.name}/{test}", outcome)
            totals[outcome.verdict] += 1
            if outcome.verdict is Verdict.FAIL:
                failed.append(f"{group.name}/{test}")
            if group.stuck:
                raise GroupError(f"{group.name}/{test} is stuck in the kernel")
        report.add(group.name, inner.summary())
    for name in failed:
        report.note(f"Failed: {name}")
    report.note("Totals: " + " ".join(f"{v.name.lower()}:{totals[v]}" for v in Verdict))
    return report.summary().verdict


def main() -> int:
    arguments = parse_arguments()
    if not arguments.list:
        if not os.environ.get("RXE_DEV"):
            print("1..0 # SKIP set RXE_DEV to a device that 'rdma link' lists")
            return Verdict.SKIP.value
        if problem := wrong_driver(arguments.stock) or machine.missing_device():
            print(f"Bail out! {problem}")
            return Verdict.FAIL.value
    patterns = arguments.patterns or ["*"]
    try:
        with contextlib.ExitStack() as stack:
            selection = select(patterns, arguments.without, stack)
            if not arguments.list:
                return run_all(selection, arguments).value
            print("\n".join(f"{g.name}/{t}" for g, tests in selection.items() for t in tests))
            return Verdict.PASS.value
    except GroupError as error:
        print(f"Bail out! {error}")
        return Verdict.FAIL.value


if __name__ == "__main__":
    # Tests have process groups of their own, which only unwinding ends.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
