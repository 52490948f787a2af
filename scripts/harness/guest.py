# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A QEMU guest with the driver loaded, alone or linked to others."""

import contextlib
import itertools
import os
import re
import shlex
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Self, TypeVar

from . import build, kernels, qemu, root, series, switch
from .bridge import Bridge
from .channel import Channel, Echo, Process
from .host import CHECKOUT, LOGS, Argv, Failure, say, tail
from .qemu import Export, Pmem
from .streams import Attached

__all__ = ["Dax", "Guest", "Pmem", "Process", "linked"]

BOOT_SECONDS = 600
_COMPLAINT = re.compile(
    r"WARNING:|BUG:|kernel BUG|Oops|Kernel panic|Call Trace:|UBSAN:|"
    r"detected stall|blocked for more than|unregister_netdevice: waiting")
# QEMU is killed when the thread that started it ends; this one lasts as long
# as the process, however that ends.
_LAUNCHER = ThreadPoolExecutor(1)
_NUMBERS = itertools.count(1)

Command = str | Argv


@dataclass(frozen=True)
class Dax:
    """A device-DAX node, and where its first byte is in the backing file."""

    path: str
    file: Path
    offset: int

    def read(self, start: int, length: int) -> bytes:
        """Read from outside the guest, which need not be running."""
        with self.file.open("rb") as backing:
            backing.seek(self.offset + start)
            return backing.read(length)


@dataclass(eq=False)
class Guest:
    """Boots on entering `with`; on leaving, a kernel warning is a failure."""

    name: str = "guest"
    _: KW_ONLY
    kernel: str = field(default_factory=kernels.chosen)
    # The built programs are on PATH only in Debian 13, for which they are built.
    userspace: root.Root = root.DEBIAN_13
    # "ours", "stock", a module from build.module(), or None to load nothing.
    driver: str | Path | None = "ours"
    # On a kernel that needs the series: which of its modules to use. Unless
    # told, all of them with our driver, and none with stock.
    series: Sequence[str] | None = None
    module_args: Sequence[str] = ()
    cpus: int = 2
    memory_mib: int = 2048
    icount: bool = False
    # A counting guest skips its idle time, unless it has to wait for a NIC or a disk.
    waits: bool = False
    pmem: Sequence[Pmem] = ()
    # Files that are /dev/vdc and on. One that is absent is made, sparse.
    disks: Sequence[Path] = ()
    kernel_args: Sequence[str] = ()
    qemu_args: Sequence[str] = ()
    # Descriptors that qemu_args name.
    qemu_fds: Sequence[int] = ()

    def __post_init__(self) -> None:
        if self.driver == "stock" and self.kernel == "debug":
            self.kernel = kernels.DEFAULT  # Stock's own faults are not under test.
        if self.kernel in kernels.ARM64:
            self.userspace = root.ARM64_GUEST
        self.dax: list[Dax] = []
        self.address, self.address6 = "192.0.2.1", "2001:db8::1"
        self.console = LOGS / f"{self.name}-{os.getpid()}-{next(_NUMBERS)}.log"
        self.keeps_console = False
        self._port: tuple[switch.Switch | Bridge, int] | None = None
        self._qemu: subprocess.Popen[bytes] | None = None
        self._checked = 0
        self._environment = {"HOME": "/root", "LANG": "C.UTF-8"}
        self._folder = Path("/")

    def __enter__(self) -> Self:
        self.boot()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.kill()
        if kind is None or issubclass(kind, Exception):
            self.check_kernel_log()
        if kind in (None, KeyboardInterrupt) and not self.keeps_console:
            self.console.unlink()

    def boot(self) -> None:
        """Start, or start again: only persistent memory and `disks` keep their contents."""
        self._power_on()
        try:
            self._await(self._configure())
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        """Cut the power."""
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._qemu = None

    def pin(self, pinned: bool = True) -> None:
        """Keep all of QEMU's threads to one core of the host, or let them go again."""
        assert self._qemu
        cores = sorted(os.sched_getaffinity(0))
        for thread in os.listdir(f"/proc/{self._qemu.pid}/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores[-1:] if pinned else cores)

    def spawn(self, command: Command, echo: Echo | None = None) -> Process:
        """Start a shell command, or a list of words, in the checkout."""
        if not isinstance(command, str):
            command = shlex.join(map(str, command))
        process = Process(self._channel, command, echo)
        process.start(["/bin/sh", "-c", command], str(self._folder), self._environment)
        return process

    def attach(self, words: Sequence[str], terminal: bool) -> Attached:
        """Start a program whose output goes to this process's own."""
        process = Attached(self._channel, shlex.join(words), terminal)
        environment = dict(self._environment)
        if terminal:
            environment.setdefault("TERM", os.environ.get("TERM", "linux"))
        process.start(words, str(self._folder), environment)
        return process

    def settle(self) -> None:
        """Write the guest's caches back, and judge all that its kernel has said so far."""
        mark = f"settled {next(_NUMBERS)}"
        self.run(f"sync; echo '<0>{mark}' >/dev/kmsg")
        # Newer kernels write to the console from a thread, a moment later.
        deadline = time.monotonic() + 10
        while mark not in tail(self.console, 1000) and time.monotonic() < deadline:
            time.sleep(0.02)
        self.check_kernel_log()

    def run(self, command: Command, timeout: float | None = 300,
            check: bool = True, echo: Echo | None = None) -> Process:
        """Run a command to its end, and see that the kernel kept quiet."""
        if timeout and self.kernel == "debug":
            timeout *= 10  # Its checkers make it that much slower.
        process = self.spawn(command, echo)
        try:
            return process.wait(timeout, check)
        finally:
            self.check_kernel_log()

    def check_kernel_log(self) -> None:
        """Fail if the kernel has complained since the last look."""
        with self.console.open("rb") as log:
            log.seek(self._checked)
            lines = log.read().rpartition(b"\n")[0]
        self._checked += len(lines)
        text = lines.decode(errors="replace")
        if found := _COMPLAINT.search(text):
            start = text.rfind("\n", 0, found.start()) + 1
            raise Failure(f"the kernel of {self.name} complained; all of it "
                          f"is in {self.console}\n{text[start:start + 8000]}")

    def check_leaks(self) -> None:
        """On the debug kernel: unload the driver, and fail if memory was lost."""
        if self.kernel != "debug":
            return
        # kmemleak reports only what is 5 s old, and unchanged between two scans.
        report = self.run("rmmod rdma_rxe && cd /sys/kernel/debug && sleep 6 && "
                          "echo scan >kmemleak && echo scan >kmemleak && cat kmemleak").output
        if report:
            raise Failure(f"kmemleak found leaks:\n{report}")
        say("kmemleak found nothing")

    def _autopsy(self) -> str:
        return f"The end of {self.console}:\n{tail(self.console)}"

    def _modules(self) -> list[Path]:
        if isinstance(self.driver, Path):
            driver = [self.driver]
        elif self.driver == "ours":
            driver = [build.module(self.kernel)]
        elif self.driver in (None, "stock"):
            driver = []
        else:
            raise Failure(f"unknown driver '{self.driver}': ours or stock?")
        if self.kernel != series.KERNEL:
            return driver
        names = (series.NAMES if driver else ()) if self.series is None else self.series
        return [*(series.modules()[name] for name in names), *driver]

    def _power_on(self) -> None:
        if self._qemu:
            raise Failure(f"{self.name} is running already")
        self.userspace.prepare()
        kernel = kernels.get(self.kernel)
        self._replacements = self._modules()
        LOGS.mkdir(parents=True, exist_ok=True)
        ours, theirs = socket.socketpair()
        sockets, taps = [theirs], list(self.qemu_fds)
        argv = ["setpriv", "--pdeathsig", "KILL", *qemu.emulator(kernel),
                *qemu.processor(kernel, self.cpus, self.icount, self.waits),
                *qemu.memory(self.memory_mib, self.pmem),
                *qemu.system(kernel, self.userspace, self.kernel_args, self._exports(),
                             self.console, theirs.fileno()),
                *qemu.disks(self.disks), *self.qemu_args]
        if self._port:
            hub, number = self._port
            if isinstance(hub, Bridge):
                taps.append(hub.plug(number))
                backend = f"tap,fd={taps[-1]}"
            else:
                sockets.append(hub.plug(number))
                backend = f"socket,fd={sockets[-1].fileno()}"
            argv += ["-netdev", f"{backend},id=link",
                     "-device", "virtio-net-pci,netdev=link,romfile=,"
                     f"mac={switch.mac(number).hex(':')}"]
        with self.console.open("ab") as log:
            self._qemu = _LAUNCHER.submit(lambda: subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                pass_fds=[*taps, *(end.fileno() for end in sockets)])).result()
        for end in sockets:
            end.close()
        self._channel = Channel(ours, self._autopsy)

    def _await_boot(self) -> None:
        """Rarely, QEMU aborts when one CPU sets up a PCI device while another uses one."""
        try:
            self._channel.boot.wait(BOOT_SECONDS)
        except Failure:
            if "iotlb_to_section: Assertion" not in tail(self.console, 1):
                raise
            say(f"QEMU aborted while {self.name} was booting; starting it again")
            self.kill()
            self._power_on()
            self._channel.boot.wait(BOOT_SECONDS)

    def _exports(self) -> dict[str, Export]:
        return {"checkout": Export(CHECKOUT, writable=True)}

    def _seen(self, path: Path) -> Path:
        """Where the guest finds a file of the checkout, or one that was built."""
        return path

    def _python(self) -> Argv:
        return ["python3"]

    def _furnish(self) -> list[Argv]:
        """Set the commands' environment, and give the steps that provide their files."""
        programs = {root.DEBIAN_13: f"{build.PROGRAMS}:",
                    root.ARM64_GUEST: f"{build.ARM64_PROGRAMS}:"}.get(self.userspace, "")
        self._environment.update(PATH=programs + root.PATH, PYTHONPATH=str(build.PYTHON_SITE))
        if os.environ.get("RXE_SLOW"):
            self._environment["RXE_SLOW"] = "1"
        self._folder = CHECKOUT
        steps: list[Argv] = [["mkdir", "-p", CHECKOUT], ["mount", "--bind", "/checkout", CHECKOUT]]
        if self.driver and self.userspace == root.DEBIAN_13:
            steps.append(["ln", "-s", build.NBDKIT_PLUGIN, root.NBDKIT_PLUGINS])
        return steps

    def _configure(self) -> Process:
        self._await_boot()
        steps = self._furnish()
        self._environment.update(RXE_SCRATCH="1", RXE_DEV="rxe0",
                                 RXE_PEER_DEV="rxe0" if self._port else "rxe1")
        if self.disks:
            self._environment["RXE_DISK"] = "/dev/vdc"
        scripts = self._seen(CHECKOUT / "scripts/guest")
        if self._port:
            steps.append([scripts / "link.sh", self.address, self.address6])
        if self._port and isinstance(self._port[0], Bridge):
            steps.append([*self._python(), "-IS", scripts / "offload.py", "eth0"])
        if self.driver:
            steps.append([scripts / "driver.sh", " ".join(self.module_args),
                          *map(self._seen, self._replacements)])
            steps.append("rdma link add rxe0 type rxe netdev eth0".split()
                         if self._port else [f"{scripts}/veth.sh"])
        if self.driver and self.driver != "stock":
            steps.append(["grep", "-q", "rxe-flush",
                          "/sys/module/rdma_rxe/parameters/implementation"])
        if self.pmem:
            steps.append([scripts / "dax.sh", str(len(self.pmem)), *sorted({
                "virtio_pmem" if one.virtio else "nfit"
                for one in self.pmem})])
        script = " &&\n".join(shlex.join(map(str, words)) for words in steps)
        process = Process(self._channel, f"the set-up of {self.name}")
        process.start(["/bin/sh", "-c", script], "/", {"PATH": f"{root.KIT.TOOLS}:{root.PATH}"})
        return process

    def _await(self, configuration: Process) -> None:
        # QEMU lays the devices out in the order of its command line.
        regions = sorted((int(start), path, int(offset))
                         for start, path, offset in re.findall(
            r"^(\d+) (?:ACPI.NFIT|virtio-pmem) (/dev/dax\S+) (\d+)$",
            configuration.wait(BOOT_SECONDS).output, re.MULTILINE))
        self.dax = [Dax(path, device.file, offset) for device,
                    (_, path, offset) in zip(self.pmem, regions, strict=True)]
        if self.dax:
            self._environment["RXE_DAX"] = self.dax[0].path
        self.check_kernel_log()


AnyGuest = TypeVar("AnyGuest", bound=Guest)


@contextlib.contextmanager
def linked(*guests: AnyGuest, bridged: bool = False) -> Iterator[tuple[AnyGuest, ...]]:
    """Boot guests side by side, each with rxe0 on eth0, on one switch.

    If bridged, and if the host lets us make taps, a bridge with offloads takes the switch's place.
    """
    hub: switch.Switch | Bridge = switch.Switch()
    with contextlib.ExitStack() as stack:
        if bridged:
            with contextlib.suppress(OSError):
                hub = stack.enter_context(Bridge(len(guests)))
        for number, guest in enumerate(guests, 1):
            guest.address = f"198.51.100.{number}"
            guest.address6 = f"2001:db8:1::{number}"
            guest._port = hub, number
            guest._power_on()
            stack.push(guest.__exit__)
        for guest, process in [(one, one._configure()) for one in guests]:
            guest._await(process)
        yield guests
