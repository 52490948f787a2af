# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Run `make`, and then pytest, in this folder."""

import pytest

from rxe_vm.pytest_plugin import Machines

pytest_plugins = ["rxe_vm.pytest_plugin"]


def test_a_message_outlives_a_power_cut(rxe_machines: Machines) -> None:
    client, server = rxe_machines(2, nvdimm="64M")
    server.spawn('./mailbox serve node1 "$RXE_DAX"').wait_for("listening")
    report = client.run(["./mailbox", "put", "node1", "still here"]).output
    if "SKIP" in report:
        pytest.skip(report.partition("SKIP")[2].strip())

    server.kill()
    server.boot()
    server.spawn('./mailbox serve node1 "$RXE_DAX"').wait_for("listening")
    assert client.run("./mailbox get node1").output == "still here\n"
