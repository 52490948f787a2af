# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Serve a directory's unittest cases to the runner; group.py has the protocol."""

import importlib
import os
import sys
import traceback
import unittest
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType

from .group import tell_runner
from .ktap import Verdict


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for entry in suite:
        if isinstance(entry, unittest.TestSuite):
            yield from flatten(entry)
        else:
            yield entry


def short_name(test: unittest.TestCase) -> str:
    return ".".join(test.id().split(".")[-2:])


def load(directory: Path) -> dict[str, unittest.TestCase]:
    sys.path.insert(0, str(directory))
    loader = unittest.TestLoader()
    tests = {}
    for path in sorted(directory.glob("test_*.py")):
        for test in flatten(loader.loadTestsFromModule(importlib.import_module(path.stem))):
            name = short_name(test)
            if name in tests:
                sys.exit(f"two tests are called {name}")
            tests[name] = test
    if loader.errors:
        sys.exit("\n".join(map(str, loader.errors)))
    return tests


def verdict_of(action: Callable[[], Verdict]) -> Verdict:
    try:
        return action()
    except unittest.SkipTest as reason:
        tell_runner("skip", " ".join(str(reason).split()))
        return Verdict.SKIP
    except Exception:
        traceback.print_exc()
        return Verdict.FAIL


def run(test: unittest.TestCase) -> Verdict:
    result = unittest.TestResult()
    try:
        test.setUpClass()
        test.run(result)
        test.tearDownClass()
    finally:
        test.doClassCleanups()
    for failed, trace in result.errors + result.failures:
        print(failed, trace, sep="\n")
    if not result.wasSuccessful():
        return Verdict.FAIL
    if result.skipped:
        raise unittest.SkipTest(result.skipped[0][1])
    return Verdict.PASS


def run_in_child(test: unittest.TestCase) -> int:
    sys.stdout.flush()
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    verdict = Verdict.FAIL
    try:
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        tell_runner("pid", os.getpid())
        verdict = verdict_of(lambda: run(test))
    finally:
        sys.stdout.flush()
        os._exit(verdict.value)


class ModuleFixture:
    """setUpModule and tearDownModule run here in the server, so that tests share their work."""

    def __init__(self) -> None:
        self._module: ModuleType | None = None

    def enter(self, test: unittest.TestCase) -> Verdict:
        module = sys.modules[type(test).__module__]
        if module is not self._module:
            self.leave()
            getattr(module, "setUpModule", lambda: None)()
            self._module = module
        return Verdict.PASS

    def leave(self) -> None:
        module, self._module = self._module, None
        try:
            getattr(module, "tearDownModule", lambda: None)()
        finally:
            unittest.doModuleCleanups()


def main() -> None:
    tests = load(Path(sys.argv[1]))
    for name in tests:
        tell_runner("test", name)
    tell_runner("ready")
    fixture = ModuleFixture()
    try:
        for line in sys.stdin:
            test = tests[line.rstrip("\n")]
            status = verdict_of(partial(fixture.enter, test)).value
            tell_runner("exit", status or run_in_child(test))
    finally:
        fixture.leave()


if __name__ == "__main__":
    main()
