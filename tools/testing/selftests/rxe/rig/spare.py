# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Devices beside RXE_DAX, which a disposable machine lets the tests destroy."""

from pathlib import Path
from unittest import SkipTest

from kselftest import machine

# Each is part of the path in sysfs of such a device.
NVDIMM, VIRTIO, MEMMAP, VOLATILE = "ACPI0012", "virtio", "e820", "hmem"


def _find(folder: str, pattern: str, provider: str) -> str:
    machine.need_scratch()
    for link in sorted(Path(folder).glob(pattern)):
        node = f"/dev/{link.name}"
        if provider in str(link.resolve()) and node != machine.dax():
            return node
    raise SkipTest(f"no spare {pattern} from {provider}; the memory scenario has one")


def dax(provider: str) -> str:
    return _find("/sys/bus/dax/devices", "dax*", provider)


def disk(provider: str) -> str:
    return _find("/sys/class/block", "pmem*", provider)
