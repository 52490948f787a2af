# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What `make bench` and `make profile` measure, and how one row is run."""

import contextlib
import json
import re
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.bench_links import LINKS, VETH, Link
from benchmarks.counter import Counter
from harness.bridge import Bridge
from harness.guest import Guest, Pmem
from harness.host import BUILD, Failure, say, setting

Figures = dict[str, float]
# A row with NICs runs for about this many instructions, so that its start and end hardly matter.
_NIC_INSTRUCTIONS = 3e8
# Before it times anything, rflush-bench warms up with a tenth as many operations.
WITH_WARM_UP = 1.1


@dataclass(frozen=True)
class Row:
    name: str
    group: str
    title: str
    options: str
    count: int = 1000
    floor: float = 0  # the least that stock's cost divided by ours should be
    base: str = ""  # the row with which it is compared
    one_device: bool = False
    loss: bool = False
    stock: bool = True
    watched: bool = False  # by rflush-powercut
    strict: bool = False
    link: Link = VETH


def _raw(op: str, size: str, depth: int = 1) -> str:
    return f"--raw {_library(op, size, depth)}"


def _library(op: str, size: str, depth: int = 1) -> str:
    return f"--op {op} --size {size} --depth {depth}"


_SMALL, _PAGE = _raw("write-flush", "64"), _raw("write-flush", "4K")
ROWS = [
    Row("flush-64", "driver", "64 B WRITE + FLUSH", _SMALL, base="tcp-64"),
    Row("flush-4k", "driver", "4 KiB WRITE + FLUSH", _PAGE, base="tcp-4k"),
    Row("flush-4k-x16", "driver", "4 KiB WRITE + FLUSH, 16 in flight",
        _raw("write-flush", "4K", 16), base="tcp-4k-x16"),
    Row("write-64-x64", "driver", "64 B WRITE, 64 in flight",
        _raw("write", "64", 64), 3000, base="tcp-64-x64"),
    Row("write-64k-x8", "driver", "64 KiB WRITE, 8 in flight",
        _raw("write", "64K", 8), 200, base="tcp-64k-x8"),
    Row("read-64k-x8", "driver", "64 KiB READ, 8 in flight",
        _raw("read", "64K", 8), 200, base="tcp-64k-x8"),
    Row("same-flush-64", "driver", "64 B WRITE + FLUSH, one device", _SMALL,
        floor=5, one_device=True),
    Row("same-write-64k-x8", "driver", "64 KiB WRITE, 8 in flight, one device",
        _raw("write", "64K", 8), 200, floor=10, one_device=True),

    Row("tcp-64", "tcp", "", _library("tcp", "64"), stock=False),
    Row("tcp-4k", "tcp", "", _library("tcp", "4K"), stock=False),
    Row("tcp-4k-x16", "tcp", "", _library("tcp", "4K", 16), stock=False),
    Row("tcp-64-x64", "tcp", "", _library("tcp", "64", 64), 3000, stock=False),
    Row("tcp-64k-x8", "tcp", "", _library("tcp", "64K", 8), 200, stock=False),

    Row("lib-flush-64", "library", "64 B durable write",
        _library("write-flush", "64"), base="flush-64"),
    Row("lib-flush-4k-x16", "library", "4 KiB durable write, 16 in flight",
        _library("write-flush", "4K", 16), base="flush-4k-x16"),
    Row("lib-write-64-x64", "library", "64 B write, 64 in flight",
        _library("write", "64", 64), 3000, base="write-64-x64"),
    Row("lib-read-64k-x8", "library", "64 KiB read, 8 in flight",
        _library("read", "64K", 8), 200, base="read-64k-x8"),

    Row("by-flush", "methods", "4 KiB WRITE, then FLUSH", _library("write-flush", "4K")),
    Row("by-read", "methods", "4 KiB WRITE, then READ", _library("write-read", "4K")),
    Row("by-send", "methods", "4 KiB WRITE, then SEND and its answer",
        _library("write-send", "4K")),
    Row("send-64", "methods", "64 B SEND and its answer, not durable", _library("send", "64")),
    Row("append-128", "methods", "128 B log record", _library("append", "128")),
    Row("append-128-x32", "methods", "128 B log record, in batches of 32",
        _library("append", "128", 32), 9600),

    Row("qps-1000", "scale", "64 B WRITE + FLUSH, 1,000 QPs against 1",
        f"{_SMALL} --qps 1000", 3000, base="flush-64"),
    Row("regions-10", "base", "", f"{_SMALL} --regions 10"),
    Row("regions-10000", "scale", "64 B WRITE + FLUSH, 10,000 regions against 10",
        f"{_SMALL} --regions 10000", 3000, base="regions-10"),
    Row("on-demand", "scale", "4 KiB WRITE + FLUSH, on demand against pinned",
        f"{_PAGE} --on-demand", base="flush-4k", stock=False),
    Row("watched", "scale", "4 KiB WRITE + FLUSH, watched by rflush-powercut against not",
        _PAGE, base="flush-4k", stock=False, watched=True),
    Row("strict-flush-4k", "scale", "4 KiB WRITE + FLUSH, in strict mode against not",
        _PAGE, 200, base="flush-4k", stock=False, strict=True),
    Row("strict-write-64k-x8", "scale", "64 KiB WRITE, 8 in flight, in strict mode against not",
        _raw("write", "64K", 8), 200, base="write-64k-x8", stock=False, strict=True),

    Row("loss-write-64k-x8", "loss", "64 KiB WRITE, 8 in flight",
        _raw("write", "64K", 8), 600, floor=10, loss=True),
    Row("loss-flush-4k-x16", "loss", "4 KiB WRITE + FLUSH, 16 in flight",
        _raw("write-flush", "4K", 16), 3000, loss=True),
]

# By link: for 64 B with a FLUSH, 4 KiB, 64 B in flight, and 64 KiB.
_FLOORS = {"vm": (2.5, 2.5, 4.5, 7), "vm6": (2.5, 2.5, 4.5, 7), "virtio": (2, 1.5, 2, 1.6),
           "e1000e": (1.9, 1.7, 1.9, 2), "merging": (2.3, 2, 2.3, 2.5),
           "macvlan": (2.8, 2.5, 2.8, 5), "bridge": (2.8, 2.5, 2.8, 5)}


def _on(link: Link, row: Row) -> Row:
    size = 3 if "64k" in row.name else 2 if "x64" in row.name else 1 if "4k" in row.name else 0
    return replace(row, name=f"{link.name}-{row.name}", group=link.name, link=link,
                   count=row.count * (8 if link.model else 1),
                   base=row.base and f"{link.name}-{row.base}",
                   floor=_FLOORS.get(link.name, (0, 0, 0, 0))[size] if row.base else 0)


ROWS += [_on(link, row) for link in LINKS if link != VETH for row in ROWS
         if row.group in ("driver", "tcp") and not row.one_device]


def choose(patterns: list[str]) -> list[Row]:
    """The rows whose name or group is one of these, with * as a wildcard."""
    def matches(row: Row, pattern: str) -> bool:
        expression = re.escape(pattern).replace(r"\*", ".*")
        return any(re.fullmatch(expression, word) for word in (row.name, row.group))

    for pattern in patterns:
        if not any(matches(row, pattern) for row in ROWS):
            raise Failure(f"no row is called '{pattern}'; there are: "
                          + " ".join(row.name for row in ROWS))
    return [row for row in ROWS if any(matches(row, one) for one in patterns)]


@contextlib.contextmanager
def nvdimm() -> Iterator[list[Pmem]]:
    BUILD.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        yield [Pmem(Path(scratch, "nvdimm"), 64 << 20)]


@dataclass(eq=False)
class CountingGuest(Guest):
    counter: Counter = field(kw_only=True)


@contextlib.contextmanager
def counting_guest(kernel: str, driver: str, links: Iterable[Link] = (),
                   disk: Path | None = None) -> Iterator[CountingGuest]:
    """A guest in which a nanosecond is one instruction. The driver may flush to its `disk`."""
    # Links with the same hub number are the same NICs, set up differently.
    nics = {link.hub: link for link in links if link.model}.values()
    module_args = setting("MODULE_ARGS").split() if driver == "ours" else []
    with contextlib.ExitStack() as stack:
        taps = stack.enter_context(Bridge(2)).taps if any(nic.bridged for nic in nics) else []
        counter = stack.enter_context(Counter())
        yield stack.enter_context(CountingGuest(
            "bench", kernel=kernel, driver=driver, icount=True, pmem=stack.enter_context(nvdimm()),
            disks=[disk] if disk else [], module_args=module_args + ["disk_flush=1"] * bool(disk),
            waits=bool(nics or disk), counter=counter, qemu_fds=[*taps, counter.qemu_fd],
            qemu_args=[*counter.qemu_args,
                       *(word for nic in nics for word in nic.qemu_args(taps))]))


def can_bridge() -> bool:
    try:
        with Bridge(2):
            return True
    except OSError as error:
        say(f"leaving out the rows on the host's bridge, which needs taps: {error}")
        return False


def in_guests(kernel: str, driver: str, rows: list[Row]) -> Iterator[tuple[CountingGuest, Row]]:
    """Each row, with a guest that is ready for it. NICs have one of their own."""
    if any(row.link.bridged for row in rows) and not can_bridge():
        rows = [row for row in rows if not row.link.bridged]
    for is_nic in False, True:
        # A guest starts on veth, and each later link takes its place.
        links = [link for link in dict.fromkeys([VETH, *LINKS])
                 if bool(link.model) == is_nic and any(row.link == link for row in rows)]
        if not links:
            continue
        with counting_guest(kernel, driver, links) as guest:
            for link in links:
                if link != VETH:
                    link.plug_in(guest)
                guest.pin(is_nic and link.pinned)
                yield from ((guest, row) for row in rows if row.link == link)


def figures_in(output: str) -> Figures:
    return {key: value for line in re.findall(r"^{.*", output, re.MULTILINE)
            for key, value in json.loads(line).items()}


def run(guest: Guest, row: Row, scale: float = 1, wrapper: str = "") -> Figures:
    """Both ends in one process, so that all their instructions are counted."""
    server = f"{row.link.prefix}2"
    source = server if row.one_device else f"{row.link.prefix}1"
    wrapper += " rxe-lab run --strict --" * row.strict
    command = (f"{wrapper} rflush-bench --json --local -s {server} --source {source} "
               f"--overwrite $RXE_DAX {row.options} --count {max(1, int(row.count * scale))}"
               + " --retransmit-after 1000" * bool(row.link.model))
    links = ("veth0", "veth1") if row.loss else ()
    for link in links:
        guest.run(f"tc qdisc add dev {link} root netem loss 1% limit 10000")
    if row.watched:
        guest.run("rflush-powercut watch $RXE_PEER_DEV")
    try:
        return figures_in(guest.run(command, timeout=1800).output)
    finally:
        if row.watched:
            guest.run("rflush-powercut stop $RXE_PEER_DEV")
        for link in links:
            guest.run(f"tc qdisc del dev {link} root")


def median(guest: CountingGuest, row: Row, runs: int) -> Figures:
    """The run of median cost. Only rows with NICs vary enough to need more than one."""
    if not row.link.model:
        return run(guest, row)

    def cost(few: int, many: int) -> float:
        return guest.counter.per_operation(lambda count: run(guest, replace(row, count=count)),
                                           few, many) / WITH_WARM_UP

    few = row.count // 10
    run(guest, replace(row, count=few))  # loads the program
    many = few + int(_NIC_INSTRUCTIONS / max(cost(few, 3 * few), 1000))
    costs = [cost(few, many) for _ in range(runs)]
    return {"ns_per_op": statistics.median_high(costs), "least": min(costs), "most": max(costs)}
