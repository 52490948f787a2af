# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The Python module away from home: installed by pip, and on stock rxe."""

import shlex
import shutil

import pytest

from harness import build, root
from harness.guest import Guest, Pmem
from harness.host import CHECKOUT, echo, jobs, step

pytestmark = [pytest.mark.slow, pytest.mark.kernel("6.12")]


def use_module(guest, prefix, examples):
    """Use the module that is installed below the prefix, with the checkout's out of reach."""
    def python(*arguments):
        return guest.spawn(f"cd /; unset PYTHONPATH; PATH={root.PATH} "
                           + shlex.join([f"{prefix}/bin/python3", *arguments]))

    module = python("-c", "import rflush; print(rflush._native.__file__)").wait(300).output.strip()
    assert module.startswith(f"{prefix}/lib/python3")
    assert "rflush" not in guest.run(["ldd", module]).output
    server = python(f"{examples}/echo_server.py", "192.0.2.2", guest.dax[0].path)
    server.wait_for("listening")
    client = python(f"{examples}/durable_write.py", "192.0.2.2")
    assert "by the native method" in client.wait(300).output
    assert guest.dax[0].read(0, 23) == b"hello, persistent world"
    assert "--powercut-device" in python("-m", "pytest", "--help").wait(300).output
    wrong = python("-m", "mypy", "--cache-dir=/dev/null", "-c",
                   "import rflush; rflush.Connection('host').write(0, 'text')")
    assert 'incompatible type "str"; expected "Buffer"' in wrong.wait(900, check=False).output


def test_pip_installs_the_module(tmp_path):
    """pip runs in the root, since an emulated compiler would take half an hour."""
    source, venv = tmp_path / "source", tmp_path / "venv"
    build.copy_checkout(source)
    step("making an environment", root.inside(
        ["python3", "-m", "venv", "--system-site-packages", venv]))
    step("running pip", root.inside(
        ["env", f"PATH={root.CACHING_PATH}", f"CMAKE_BUILD_PARALLEL_LEVEL={jobs()}",
         venv / "bin/pip", "install", "--no-build-isolation", "."], cwd=source))
    shutil.rmtree(source)
    with Guest(pmem=[Pmem(tmp_path / "nvdimm")]) as guest:
        use_module(guest, venv, CHECKOUT / "tools/examples/python")


def test_the_module_on_stock(tmp_path):
    with Guest(driver="stock", pmem=[Pmem(tmp_path / "nvdimm")]) as guest:
        guest.run("tools/testing/selftests/rxe/run.py --stock pyrflush", timeout=1800, echo=echo)
