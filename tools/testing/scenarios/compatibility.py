# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Programs that were written or built for the released library work with this one."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import build, root
from harness.guest import Guest, Pmem
from harness.host import BUILD, CHECKOUT, output
from interop import EARLIER

OLD = BUILD / "released"
LIBRARY = "rflush/librflush.so.0"
# No program can have needed these: the library's own parts, and inline code, which each has a
# copy of. A public type that changes its layout is still reported.
PRIVATE = """
[suppress_function]
  symbol_name_not_regexp = ^_ZNK?6rflush
[suppress_function]
  symbol_name_regexp = ^_ZNK?6rflush6detail|4Impl|^_ZN6rflush(5|12Replica)Error[CD]
[suppress_variable]
  symbol_name_not_regexp = ^_ZT[IS]N6rflush(5|12Replica)Error
[suppress_type]
  name_regexp = ^rflush::(detail::|[A-Za-z]+::Impl)
"""

pytestmark = pytest.mark.kernel("6.12")


def compile_tools(source, tree, *targets, flags="-g -Og"):
    output(root.inside(["cmake", "-S", source, "-B", tree, "-G", "Ninja", "-DBUILD_TESTING=OFF",
                        f"-DCMAKE_CXX_FLAGS={flags}", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"]))
    output(root.inside(["ninja", "-C", tree, *targets]))


def examples():
    return [f"example_{source.stem}" for source in (OLD / "tools/examples").glob("*.cpp")]


def released_tree(*targets: str) -> Path:
    """The released examples and these other targets, built."""
    if not build.has_commit(EARLIER):
        pytest.skip(f"this clone lacks commit {EARLIER[:7]}: git fetch --unshallow")
    build.extract(EARLIER, OLD, "tools", "include", "uapi")
    compile_tools(OLD / "tools", OLD / "built", *examples(), *targets)
    return OLD / "built"


@pytest.fixture(scope="module")
def released():
    return released_tree()


@pytest.mark.parametrize(("library", "sample"), [
    (LIBRARY, "rflush::Connection::post_flush"),
    ("etcd/librflush-etcd.so.0", "rflush::etcd_coordinator")])
def test_only_the_documented_interface_is_exported(library, sample):
    listing = output(["nm", "-DC", "--defined-only", "-j", build.TOOLS / library])
    headers = "".join(header.read_text() for header in (CHECKOUT / "include/rflush").iterdir())
    names = [re.sub(r"^typeinfo (name )?for |\[abi:\w+\]|\(.*", "", line)
             for line in listing.splitlines()]
    assert sample in names
    for name in names:
        assert "detail" not in name
        for part in name.split("::"):
            assert re.search(rf"\b{part.strip('~=')}\b", headers), name


@pytest.mark.slow
def test_abidiff_finds_nothing_removed_or_changed(released, tmp_path):
    compile_tools(CHECKOUT / "tools", BUILD / "abi", "rflush")
    (tmp_path / "private").write_text(PRIVATE)
    done = subprocess.run(root.inside([
        "abidiff", "--no-added-syms", "--no-unreferenced-symbols",
        "--suppressions", tmp_path / "private",
        "--headers-dir1", OLD / "include", "--headers-dir2", CHECKOUT / "include",
        released / LIBRARY, BUILD / "abi" / LIBRARY]), text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_the_released_examples_run_unchanged(released, tmp_path):
    """Both as they were built then, and built again against today's headers."""
    library = (build.TOOLS / LIBRARY).parent
    for name in examples():
        output(root.inside(["g++", "-std=c++20", "-I", CHECKOUT / "include", "-o", tmp_path / name,
                            OLD / f"tools/examples/{name.removeprefix('example_')}.cpp",
                            "-L", library, "-lrflush"]))
    with Guest(pmem=[Pmem(tmp_path / "nvdimm")]) as guest:
        for folder in released / "bin", tmp_path:
            script = '''export LD_LIBRARY_PATH="$2" PATH="$1:$PATH"
                ldd "$(command -v example_commit)" | grep -F "$2/librflush.so.0"
                tools/testing/selftests/rxe/run.py 'programs/*xample*' '''
            report = guest.run(["sh", "-ec", script, "examples", folder, library], timeout=900)
            assert re.search(r"pass:[1-9]\d* fail:0 skip:0", report.output), report.output
