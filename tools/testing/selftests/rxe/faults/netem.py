# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A bad network."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kselftest import machine
from kselftest.shell import run
from rig.device import Device


@contextmanager
def netem(options: str, *devices: Device) -> Iterator[None]:
    with ExitStack() as undo:
        for netdev in {machine.netdev(device.name) for device in devices}:
            run("tc", "qdisc", "add", "dev", netdev, "root", "netem",
                *options.split())
            undo.callback(run, "tc", "qdisc", "del", "dev", netdev, "root")
        yield
