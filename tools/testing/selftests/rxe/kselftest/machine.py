# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the machine under test offers. A need that it cannot meet skips the test."""

import ipaddress
import os
import shutil
import time
from collections import Counter
from pathlib import Path
from typing import NoReturn
from unittest import SkipTest

from .group import tell_runner

MODULE = Path("/sys/module/rdma_rxe")
DEVICES = Path("/sys/class/infiniband")
OURS = "rxe-flush"
STOCK = "the kernel's own rdma_rxe"


def driver() -> str:
    implementation = MODULE / "parameters/implementation"
    if implementation.exists():
        return implementation.read_text().strip()
    return STOCK if MODULE.exists() else "no rdma_rxe module"


def need_our_driver(reason: str) -> None:
    if driver() != OURS:
        raise SkipTest(reason)


def device() -> str:
    return os.environ["RXE_DEV"]


def peer_device() -> str:
    return os.environ.get("RXE_PEER_DEV") or device()


def missing_device() -> str | None:
    for name in (device(), peer_device()):
        if not (DEVICES / name).exists():
            return f"there is no RDMA device {name}; 'rdma link' lists them"
    return None


def dax() -> str:
    if not (path := os.environ.get("RXE_DAX")):
        raise SkipTest("RXE_DAX names no device-DAX node")
    return path


def disk() -> str:
    need_scratch()
    if not (path := os.environ.get("RXE_DISK")):
        raise SkipTest("RXE_DISK names no disk")
    return path


def is_slow() -> bool:
    return os.environ.get("RXE_SLOW") == "1"


def need_slow() -> None:
    if not is_slow():
        raise SkipTest("slow: set RXE_SLOW=1")


def need_scratch() -> None:
    if os.environ.get("RXE_SCRATCH") != "1":
        raise SkipTest("reconfigures the machine: set RXE_SCRATCH=1 if it is disposable")


def lacks(what: str, package: str) -> NoReturn:
    """A disposable machine was built for these tests, so there an absence is a failure."""
    problem = f"cannot find {what}: install {package}"
    raise AssertionError(problem) if os.environ.get("RXE_SCRATCH") == "1" else SkipTest(problem)


def need_program(name: str, package: str) -> None:
    if not shutil.which(name):
        lacks(name, package)


def expect_kernel_message(regex: str) -> None:
    """Keep a warning that this test provokes on purpose from failing it."""
    tell_runner("expect", regex)


def netdev(name: str) -> str:
    return (DEVICES / name / "ports/1/gid_attrs/ndevs/0").read_text().strip()


def gid(name: str, version: int = 4) -> tuple[int, str]:
    """The index and the address of the device's first routable GID of that IP version."""
    for index in range(32):
        text = (DEVICES / name / f"ports/1/gids/{index}").read_text()
        found = ipaddress.IPv6Address(text.strip())
        plain = found.ipv4_mapped or found
        if plain.version == version and not (plain.is_link_local or plain.is_unspecified):
            return index, str(plain)
    raise SkipTest(f"{name} has no IPv{version} address")


def address(name: str, version: int = 4) -> str:
    return gid(name, version)[1]


def counters(name: str, *which: str) -> Counter[str]:
    # The core answers from a cache for 10 ms, rounded up to a tick.
    time.sleep(0.025)
    folder = DEVICES / name / "ports/1/hw_counters"
    return Counter({one: int((folder / one).read_text()) for one in which})


def counter(name: str, which: str) -> int:
    return counters(name, which)[which]
