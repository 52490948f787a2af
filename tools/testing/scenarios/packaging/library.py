# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rflush away from home: installed, on stock rxe, and with over 2 GiB."""

import subprocess

import pytest

from harness import build, root
from harness.guest import Guest, Pmem
from harness.host import CHECKOUT, echo, setting

WITH_CMAKE_AND_PKG_CONFIG = """
cmake -S /out/examples -B /tmp/build -G Ninja -DCMAKE_PREFIX_PATH=/out
ninja -C /tmp/build example_durable_write
cp /tmp/build/example_durable_write /out/by-cmake
export PKG_CONFIG_PATH=/out/lib/pkgconfig
g++ -std=c++20 /out/examples/durable_write.cpp $(pkg-config --cflags --libs rflush) -o /out/by-pc
if ldd /out/lib/librflush.so | grep libcurl; then exit 1; fi
ninja -C /tmp/build example_kv_store
g++ -std=c++20 /out/examples/kv_store.cpp $(pkg-config --cflags --libs rflush-etcd) -o /tmp/kv
LD_LIBRARY_PATH=/out/lib /tmp/kv ftp://etcd name 2>&1 | grep '^cannot read the etcd endpoint'
"""


def test_the_readme_shows_the_example():
    example = (CHECKOUT / "tools/examples/durable_write.cpp").read_text().split("\n", 1)[1]
    assert f"```cpp\n{example}```" in (CHECKOUT / "README.md").read_text()


def test_the_example_builds_against_the_installed_library(tmp_path):
    out, empty = tmp_path / "out", tmp_path / "empty"
    out.mkdir()
    empty.mkdir()
    for command in (["cmake", "--install", build.TOOLS / "rflush", "--prefix", "/out"],
                    ["cmake", "--install", build.TOOLS / "etcd", "--prefix", "/out"],
                    ["cp", "-r", "tools/examples", "/out"]):
        subprocess.run(root.inside(command, {"/out": out}), check=True)
    # An empty folder hides the checkout, so that nothing can come from there.
    subprocess.run(root.inside(["sh", "-ec", WITH_CMAKE_AND_PKG_CONFIG],
                               {"/out": out, str(CHECKOUT): empty}), check=True)
    with Guest(driver=setting("DRIVER", "ours"), pmem=[Pmem(tmp_path / "nvdimm")]) as guest:
        guest.spawn("rdma_flush_server -s 192.0.2.2 -m $RXE_DAX --size 2M").wait_for("listening")
        for program in ("by-cmake", "by-pc"):
            assert "by the native method" in guest.run(
                ["env", f"LD_LIBRARY_PATH={out}/lib", out / program, "192.0.2.2"]).output
        assert guest.dax[0].read(0, 23) == b"hello, persistent world"


@pytest.mark.parametrize(("kernel", "tests"), [
    pytest.param("6.1", "'rflush/Guarantee' 'rflush/*/request'", id="6.1-quick",
                 marks=pytest.mark.kernel("6.1")),
    *(pytest.param(name, "rflush programs nbdkit", id=name,
                   marks=[pytest.mark.kernel(name), pytest.mark.slow])
      for name in ("6.1", "6.12"))])
def test_on_stock(tmp_path, kernel, tests):
    with Guest(kernel=kernel, driver="stock", pmem=[Pmem(tmp_path / "nvdimm")]) as guest:
        guest.run(f"tools/testing/selftests/rxe/run.py --stock {tests}", timeout=1800, echo=echo)


@pytest.mark.slow
def test_a_long_range_is_split(tmp_path):
    with Guest(pmem=[Pmem(tmp_path / "nvdimm", 2304 << 20)]) as guest:
        assert "pass:1 " in guest.run("RXE_SLOW=1 tools/testing/selftests/rxe/run.py "
                                      "'rflush/Range.OneLonger*'", timeout=1800).output
