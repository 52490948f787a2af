# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rdma-core's own pyverbs tests, from the installed package."""

import gzip
import importlib.util
import sys
import tempfile
import unittest
from pathlib import Path

from kselftest import machine
from kselftest.serve import flatten, short_name

INSTALLED = Path("/usr/share/doc/rdma-core/tests")
OTHER_HARDWARE = ("test_mlx5", "test_efa", "test_cuda")
HUGE_PAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")
REQUIRED = {line for line in Path(__file__).with_name("required.txt").read_text().splitlines()
            if not line.startswith("#")}
UNPACKED = tempfile.TemporaryDirectory(prefix="rxe-selftest-")


class Wrapped(unittest.TestCase):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def id(self):
        return self.inner.id()

    def runTest(self):
        self.inner.config.update(dev=machine.device(), gid=machine.gid(machine.device())[0])
        self.inner.dev_name = self.inner.config["dev"]
        self.inner.gid_index = self.inner.config["gid"]
        if "huge" in self.id():
            machine.need_scratch()
            self.addCleanup(HUGE_PAGES.write_text, HUGE_PAGES.read_text())
            HUGE_PAGES.write_text("16")
        result = unittest.TestResult()
        unittest.TestSuite([self.inner]).run(result)
        if not result.wasSuccessful():
            self.fail("\n".join(trace for _, trace in result.errors + result.failures))
        for _, reason in result.skipped:
            if short_name(self) in REQUIRED:
                self.fail(f"a required test skipped: {reason}")
            self.skipTest(reason)


def unpack():
    """Debian compresses the larger files. They import each other as the package `tests`."""
    package = Path(UNPACKED.name) / "tests"
    package.mkdir()
    for path in INSTALLED.iterdir():
        if not path.name.startswith(("__", *OTHER_HARDWARE)):
            with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as source:
                (package / path.name.removesuffix(".gz")).write_bytes(source.read())
    (package / "__init__.py").touch()
    sys.path[:0] = [UNPACKED.name, str(package)]
    return package


def rdma_core():
    machine.lacks("rdma-core's tests", "rdma-core and python3-pyverbs")


def load_tests(loader, _tests, _pattern):
    if not INSTALLED.exists() or not importlib.util.find_spec("pyverbs"):
        return unittest.TestSuite([unittest.FunctionTestCase(rdma_core)])
    package = unpack()
    del sys.argv[1:]
    importlib.import_module("args_parser").parser.parse_args()
    modules = [importlib.import_module(f"tests.{path.stem}")
               for path in sorted(package.glob("test_*.py"))]
    found = {test.id(): Wrapped(test) for module in modules
             for test in flatten(loader.loadTestsFromModule(module))}
    if absent := REQUIRED - set(map(short_name, found.values())):
        sys.exit(f"this rdma-core lacks required tests: {' '.join(sorted(absent))}")
    return unittest.TestSuite(found.values())
