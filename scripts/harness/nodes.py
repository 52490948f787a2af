# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Guests for a user's own programs: the host's root, folder and environment, on our kernel."""

import contextlib
import os
import platform
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import build, kernels, root
from .guest import Guest, Pmem, linked
from .host import BUILD, CHECKOUT, IS_INSTALLED, Argv, Failure, output, say
from .options import Folder, Options, Size, parse_size
from .qemu import Export

MAX_NODES = 32
_MIB = 1 << 20
_KIT = Path(root.KIT.MOUNT)
# A guest has these of its own, so no shared folder may cover one.
_OWN = [_KIT, *map(Path, ("/dev/pts", "/proc", "/sys", "/etc/hosts", "/usr/lib/modules"))]


@dataclass(eq=False, kw_only=True)
class Node(Guest):
    """Boots from the kit, and then takes a folder of the host for its root."""

    userspace: root.Root = root.KIT
    tree: Path = Path("/")
    # Changes in these reach the host. Commands start in the first.
    shares: Sequence[Path] = ()
    programs: bool = True
    # All the nodes that are linked, this one included.
    peers: Sequence["Node"] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.kernel_args = [*self.kernel_args, f"rxe_node={self.name}"]

    def _exports(self) -> dict[str, Export]:
        return {"checkout": Export(CHECKOUT), "build": Export(BUILD), "root": Export(self.tree),
                **{f"share{index}": Export(folder, writable=True)
                   for index, folder in enumerate(sorted(set(self.shares)))}}

    def _seen(self, path: Path) -> Path:
        if path.is_relative_to(BUILD):
            return _KIT / "build" / path.relative_to(BUILD)
        return _KIT / "checkout" / path.relative_to(CHECKOUT)

    def _python(self) -> Argv:
        libraries = _KIT / "usr/lib/x86_64-linux-gnu"
        return [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries,
                _KIT / "usr/bin/python3"]

    def _furnish(self) -> list[Argv]:
        peers = self.peers or [self]
        self._folder = self.shares[0]
        path = [*([str(self._seen(build.RELOCATED))] if self.programs else []),
                *([os.environ["PATH"]] if os.environ.get("PATH") else []),
                root.PATH, root.KIT.TOOLS]
        self._environment = {**os.environ, "PATH": ":".join(path), "PWD": str(self._folder),
                             "RXE_NODE": str(peers.index(self)), "RXE_NODES": str(len(peers))}
        # The host's own would name devices that the guest does not have.
        for name in ("RXE_DAX", "RXE_DISK"):
            self._environment.pop(name, None)
        scripts = self._seen(CHECKOUT / "scripts/guest")
        steps: list[Argv] = [[scripts / "hosts.sh",
                              *(f"{peer.address} {peer.name}" for peer in peers)]]
        for name in ("TMPDIR", "XDG_RUNTIME_DIR"):
            if os.path.isdir(folder := os.environ.get(name, "")):
                steps.append(["mkdir", "-p", os.path.abspath(folder)])
        for tag, export in self._exports().items():
            if export.writable:
                steps.append([scripts / "share.sh", tag, export.path])
        return steps


def _folder(name: Folder) -> Path:
    if not Path(name).is_dir():
        raise Failure(f"there is no folder '{name}'")
    return Path(name).resolve()


def _shared(name: Folder) -> Path:
    folder = _folder(name)
    if any(own.is_relative_to(folder) for own in _OWN):
        raise Failure(f"cannot share {folder} with a guest, which needs its own; "
                      "work in another folder, such as your project's")
    return folder


def _root(name: Folder) -> Path:
    tree = _folder(name)
    if not os.path.lexists(tree / "bin/sh"):
        raise Failure(f"{tree} is not a root filesystem: it has no bin/sh")
    if any(tree.glob("usr/lib/*/libibverbs.so.1")) and not any(
            tree.glob("usr/lib/*/libibverbs/librxe-*.so")):
        say("libibverbs will find no device until you install ibverbs-providers")
    return tree


def _size(what: str, size: Size, least_mib: int, unit_mib: int = 1) -> int:
    """In bytes, rounded up to whole units."""
    if (count := parse_size(size)) < least_mib * _MIB:
        raise Failure(f"{what} needs at least {least_mib}M, and '{size}' is {count} bytes")
    return count + -count % (unit_mib * _MIB)


def _module_args(options: Options, kernel: str, driver: str) -> list[str]:
    """The kernel would only log a parameter that it does not know."""
    given = options.module_args
    words = shlex.split(given if isinstance(given, str) else " ".join(given))
    if words and driver == "ours":
        listed = output(["/sbin/modinfo", "-F", "parmtype", build.module(kernel)])
        known = sorted(line.partition(":")[0] for line in listed.splitlines())
        for word in words:
            if word.partition("=")[0].replace("-", "_") not in (*known, "dyndbg"):
                raise Failure(f"the driver has no parameter '{word}'; it has {', '.join(known)}")
    return words


def _describe(count: int, options: Options, scratch: Path) -> list[Node]:
    kernel, driver = os.fspath(options.kernel), options.driver.lower()
    if platform.machine() != "x86_64":
        raise Failure(f"the guests need an x86-64 host, and this is {platform.machine()}")
    if not 1 <= count <= MAX_NODES:
        raise Failure(f"there can be 1 to {MAX_NODES} nodes, not {count}")
    if options.cpus < 1:
        raise Failure(f"a node needs at least one CPU, not {options.cpus}")
    if driver not in ("ours", "stock", "none"):
        raise Failure(f"unknown driver '{options.driver}': ours, stock or none?")
    if kernel in kernels.ARM64:
        raise Failure(f"kernel {kernel} cannot run the host's programs")
    memory = _size("the memory", options.memory, 256)
    nvdimm = options.nvdimm is not None and _size("an NVDIMM", options.nvdimm, 32, 16)
    disk = options.disk is not None and _size("a disk", options.disk, 1)
    tree, shares = _root(options.root), [_shared(name) for name in (".", *options.shared)]
    kernels.get(kernel)
    module_args = _module_args(options, kernel, driver)
    nodes = []
    for name in (f"node{number}" for number in range(count)):
        if disk:
            with (scratch / f"{name}.disk").open("xb") as image:
                image.truncate(disk)
        nodes.append(Node(
            name, kernel=kernel, driver=None if driver == "none" else driver,
            module_args=module_args, cpus=options.cpus, memory_mib=memory // _MIB,
            pmem=[Pmem(scratch / f"{name}.nvdimm", nvdimm)] if nvdimm else [],
            disks=[scratch / f"{name}.disk"] if disk else [],
            tree=tree, shares=shares, programs=options.programs and not IS_INSTALLED))
    return nodes


@contextlib.contextmanager
def running(count: int, options: Options) -> Iterator[Sequence[Node]]:
    """One node with two linked devices, or several with one each."""
    BUILD.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        nodes = _describe(count, options, Path(scratch))
        for node in nodes:
            node.peers = nodes
        if nodes[0].programs:
            build.relocated("programs/all")
        with linked(*nodes, bridged=True) if count > 1 else nodes[0]:
            yield nodes
