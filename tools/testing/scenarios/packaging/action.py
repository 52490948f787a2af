# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The GitHub Action's script, in a guest that stands for a runner."""

import pytest

from harness import build, kernels, root
from harness.guest import Guest
from harness.host import step

pytestmark = [pytest.mark.slow, pytest.mark.kernel(kernels.DEFAULT)]

FILES = ("GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH")


@pytest.fixture
def action(tmp_path):
    """GitHub unpacks an action from an archive, so it has no .git."""
    tree = tmp_path / "action"
    build.copy_checkout(tree)
    return tree


def run(guest, action, *variables):
    """The script's result, and the lines that it left for later steps."""
    files = {name: action.with_name(name) for name in FILES}
    for file in files.values():
        file.write_text("")
    done = guest.run(["env", "-u", "PYTHONPATH", "RUNNER_TEMP=/tmp", *variables,
                      *(f"{name}={file}" for name, file in files.items()),
                      action / "scripts/action.sh"], timeout=3600, check=False)
    return done, {name: file.read_text().splitlines() for name, file in files.items()}


def test_driver_mode_gives_a_working_link(action):
    kernel = kernels.get(kernels.DEFAULT)
    # Emulated compilers would take half an hour, so the guest finds most of their work done.
    step("building the action's driver", root.inside(
        ["env", f"PATH={root.CACHING_PATH}", "make", "-C", action, "-j2", "modules",
         f"KDIR={kernel.headers}", "CONFIG_DEBUG_INFO_BTF_MODULES="],
        {kernels.MOUNT: kernel.layer}))
    with Guest(driver=None) as guest:
        guest.run("ip link add wire up type dummy && ip address add 192.0.2.9/24 dev wire")
        for variable, cause in [("INPUT_MODE=native", "must be driver or vm"),
                                ("INPUT_NETDEV=eth9", "no interface 'eth9'"),
                                ("INPUT_NETDEV=", "no default route")]:
            done, _ = run(guest, action, variable)
            assert done.status == 1 and cause in done.output
        guest.run("ip route add default via 192.0.2.1 && ethtool -K wire tx-udp-segmentation off")
        done, left = run(guest, action, "INPUT_MODULE_ARGS=disk_flush=1 batching=0")
        assert done.status == 0, done.output
        assert left["GITHUB_OUTPUT"] == ["device=rxe0", "address=192.0.2.9"]
        assert "tx-udp-segmentation: on" in guest.run("ethtool -k wire").output
        assert guest.run("cd /sys/module/rdma_rxe/parameters; cat implementation disk_flush "
                         "batching").output.split() == ["rxe-flush", "Y", "N"]
        guest.run(["setpriv", "--reuid=nobody", "env", *left["GITHUB_ENV"], "sh", "-ec", """
            ibv_rc_pingpong -d $RXE_DEV -g1 -n10 -e &
            until ss -Hltn sport 18515 | grep -q .; do sleep 1; done
            ibv_rc_pingpong -d $RXE_DEV -g1 -n10 -e $RXE_ADDRESS; wait $!"""])


def test_vm_mode_gives_the_command_and_the_fixture(action):
    with Guest(driver=None) as guest:
        done, left = run(guest, action, "INPUT_MODE=VM")
        assert done.status == 0, done.output
        said = guest.run(["env", f"PATH={left['GITHUB_PATH'][0]}:{root.PATH}", *left["GITHUB_ENV"],
                          "sh", "-ec", "mkdir /tmp/user; cd /tmp/user; rxe-vm --help; "
                          "python3 -m pytest -p rxe_vm.pytest_plugin --fixtures"]).output
        assert "--nodes" in said and "rxe_machines" in said
