# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Programs that were written for the released library work with this one."""

import re
from pathlib import Path

import pytest

from harness import build, root
from harness.guest import Guest, Pmem, linked
from harness.host import BUILD, CHECKOUT, output
from scenarios.network.interop import EARLIER

OLD = BUILD / "released"
LIBRARY = "rflush/librflush.so.1"

pytestmark = pytest.mark.kernel("6.12")


def extract_released():
    if not build.has_commit(EARLIER):
        pytest.skip(f"this clone lacks commit {EARLIER[:7]}: git fetch --unshallow")
    build.extract(EARLIER, OLD, "tools", "include", "uapi")


def released_tree(*targets: str) -> Path:
    """These targets of the released sources, built."""
    extract_released()
    output(root.inside(["cmake", "-S", OLD / "tools", "-B", OLD / "built", "-G", "Ninja",
                        "-DBUILD_TESTING=OFF", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"]))
    output(root.inside(["ninja", "-C", OLD / "built", *targets]))
    return OLD / "built"


@pytest.mark.parametrize(("library", "sample"), [
    (LIBRARY, "rflush::Connection::post_flush"),
    ("etcd/librflush-etcd.so.1", "rflush::etcd_coordinator")])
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
def test_the_released_examples_run_unchanged(tmp_path):
    """Built against today's headers and library."""
    extract_released()
    library = (build.TOOLS / LIBRARY).parent
    for source in (OLD / "tools/examples").glob("*.cpp"):
        output(root.inside(["g++", "-std=c++20", "-I", CHECKOUT / "include", source,
                            "-o", tmp_path / f"example_{source.stem}", "-L", library, "-lrflush",
                            "-L", library.with_name("etcd"), "-lrflush-etcd"]))
    with Guest(pmem=[Pmem(tmp_path / "nvdimm")]) as guest:
        script = '''export LD_LIBRARY_PATH="$2:$2/../etcd" PATH="$1:$PATH"
            test "$(command -v example_commit)" = "$1/example_commit"
            tools/testing/selftests/rxe/run.py 'programs/*xample*' '''
        report = guest.run(["sh", "-ec", script, "examples", tmp_path, library], timeout=900)
        assert re.search(r"pass:[1-9]\d* fail:0 skip:0", report.output), report.output


@pytest.mark.slow
def test_a_released_client_works_wherever_no_key_is_required(tmp_path):
    programs = released_tree("rdma_flush_client") / "bin"
    key, data = tmp_path / "key", CHECKOUT / "LICENSE"
    key.write_text("0123456789abcdef")
    server = Guest("server", cpus=1, pmem=[Pmem(tmp_path / "nvdimm", 64 << 20)])
    released = Guest("client", cpus=1, driver=build.module_at(server.kernel, EARLIER))
    with linked(server, released):
        def put(*options):
            serving = server.spawn(["exec", "rdma_flush_server", "-s", server.address,
                                    "-m", server.dax[0].path, *options])
            serving.wait_for("listening")
            status = released.run([programs / "rdma_flush_client", "-s", server.address,
                                   "put", data], check=False).status
            serving.kill()
            serving.wait(check=False)
            return status, server.dax[0].read(0, data.stat().st_size) == data.read_bytes()

        assert put() == (3, False)
        assert put("--key-file", key) == (3, False)
        assert put("--allow", released.address) == (0, True)
