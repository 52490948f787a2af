# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""QEMU's command line, and the initramfs that it boots."""

import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import root
from .host import CHECKOUT, Argv, Failure, locked, output
from .kernels import Kernel

_PLAIN = ["-no-user-config", "-nodefaults", "-display", "none", "-no-reboot"]
ALIGNMENT = 2 << 20
DISK_SIZE = 2 << 30
_BOOT_MODULES = ["virtio_pci", "virtio_blk", "virtio_console", "ext4",
                 "9pnet_virtio", "9p", "overlay"]
# The watchdogs allow for a host that is busy with other guests.
_KERNEL_ARGUMENTS = ("loglevel=5 panic=-1 oops=panic "
                     "mitigations=off no5lvl no_timer_check tsc=reliable "
                     "cryptomgr.notests audit=0 watchdog_thresh=30 "
                     "rcupdate.rcu_cpu_stall_timeout=60 "
                     "sysctl.net.core.netdev_unregister_timeout_secs=60")


@dataclass(frozen=True)
class Pmem:
    """An NVDIMM, or virtio-pmem. The file is made, sparse, if it is absent."""

    file: Path
    size: int = 256 << 20
    virtio: bool = False

    def create(self) -> None:
        if not self.file.exists():
            if self.size < 16 * ALIGNMENT or self.size % ALIGNMENT:
                raise Failure("persistent memory needs at least 32 MiB, and "
                              f"a multiple of 2 MiB; not {self.size} bytes")
            with self.file.open("xb") as backing:
                backing.truncate(self.size)


@dataclass(frozen=True)
class Export:
    """A folder of the host that a guest can mount."""

    path: Path
    writable: bool = False


def escape(path: Path) -> str:
    return str(path).replace(",", ",,")


def emulator(kernel: Kernel) -> Argv:
    """Debian 13's QEMU, whatever the host has.

    In 7.2, a CPU may run a stale translation of code that another is patching, and the kernel
    then dies of an int3.
    """
    home = root.ARM64 if kernel.architecture == "arm64" else root.KIT
    home.prepare()
    share = home.tree / "usr/share"
    if kernel.architecture == "arm64":
        # Only with firmware does the guest get the ACPI tables that describe an NVDIMM.
        return [*home.on_host("qemu-system-aarch64"), "-L", share / "qemu", *_PLAIN,
                "-M", "virt,gic-version=3", "-bios", share / "qemu-efi-aarch64/QEMU_EFI.fd"]
    return [*home.on_host("qemu-system-x86_64"), "-L", share / "qemu", "-L", share / "seabios",
            *_PLAIN]


def _initramfs(kernel: Kernel) -> Path:
    init = CHECKOUT / "scripts/guest/init"
    key = hashlib.sha256(init.read_bytes() + repr(_BOOT_MODULES).encode())
    archive = kernel.home / f"initramfs-{key.hexdigest()[:12]}"
    if archive.exists():
        return archive
    with locked(archive), tempfile.TemporaryDirectory(dir=kernel.home) as name:
        tree = Path(name, "tree")
        for folder in ("bin", "modules"):
            (tree / folder).mkdir(parents=True)
        shutil.copy(init, tree)
        home = root.ARM64_GUEST if kernel.architecture == "arm64" else root.KIT
        shutil.copy(home.tree / "usr/bin/busybox", tree / "bin")
        plan = output(["/sbin/modprobe", "-C", "/dev/null", "-d", kernel.layer,
                       "-S", kernel.release, "-aD", *_BOOT_MODULES])
        for index, line in enumerate(dict.fromkeys(plan.splitlines())):
            if line.startswith("insmod "):
                shutil.copy(line.removeprefix("insmod ").rstrip(),
                            tree / f"modules/{index:02}.ko")
        root.KIT.prepare()
        output(["sh", "-c", 'find . | "$0" cpio -oH newc >../cpio',
                root.KIT.tree / "usr/bin/busybox"], cwd=tree)
        Path(name, "cpio").replace(archive)
    return archive


@functools.cache
def _accelerator(kernel: Kernel) -> str:
    """KVM only if a kernel gets as far as missing its root with it."""
    if chosen := os.environ.get("ACCEL", "").lower():
        if chosen not in ("kvm", "tcg"):
            raise Failure(f"ACCEL must be kvm or tcg, not '{chosen}'")
        return chosen
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    try:
        console = output(["timeout", "-sKILL", "8", *emulator(kernel), "-accel", "kvm",
                          "-cpu", "host", "-m", "512", "-serial", "stdio",
                          "-kernel", kernel.image,
                          "-append", "console=ttyS0 panic=-1"])
    except (Failure, subprocess.SubprocessError):
        return "tcg"
    return "kvm" if "Unable to mount root" in console else "tcg"


def processor(kernel: Kernel, cpus: int, icount: bool, waits: bool) -> list[str]:
    if kernel.architecture == "arm64":
        # It has DC CVAP and pages of 16 KiB, and no features that are slow to emulate.
        return ["-accel", "tcg", "-cpu", "neoverse-n1", "-smp", str(cpus)]
    if not icount and _accelerator(kernel) == "kvm":
        return ["-accel", "kvm", "-cpu", "host", "-smp", str(cpus)]
    # Emulated, the "fast" string instructions move one byte at a time.
    return ["-accel", "tcg", "-cpu", "max,-erms,-fsrm,-fsrs,-fzrm,-fsrc",
            *(["-smp", "1", "-icount", f"shift=0,sleep={'on' if waits else 'off'}"] if icount
              else ["-smp", str(cpus)])]


def memory(mebibytes: int, pmem: Sequence[Pmem]) -> list[str]:
    if not pmem:
        return ["-m", f"{mebibytes}M"]
    arguments = []
    # Each device gets whole GiB of address space, as memory hotplug needs.
    total = mebibytes
    for index, device in enumerate(pmem):
        device.create()
        size = device.file.stat().st_size
        total += (size >> 20) + 1024
        model = "virtio-pmem-pci" if device.virtio else "nvdimm"
        arguments += [
            "-object", f"memory-backend-file,id=pmem{index},share=on,"
            f"mem-path={escape(device.file)},size={size},align=2M",
            "-device", f"{model},memdev=pmem{index}"]
    return ["-M", "nvdimm=on", "-m",
            f"{mebibytes}M,slots={len(pmem)},maxmem={total}M", *arguments]


def disks(files: Sequence[Path]) -> list[str]:
    """From /dev/vdc on. Each has a write cache, which the host does not bother to flush."""
    arguments = []
    for file in files:
        if not file.exists():
            with file.open("xb") as backing:
                backing.truncate(DISK_SIZE)
        arguments += ["-drive", f"file={escape(file)},format=raw,if=virtio,cache=unsafe,"
                      "discard=unmap"]
    return arguments


def system(kernel: Kernel, userspace: root.Root, kernel_args: Sequence[str],
           exports: Mapping[str, Export], console: Path, port: int) -> list[str]:
    """The kernel, its disks (whose changes are lost) and its ports."""
    serial = "ttyAMA0" if kernel.architecture == "arm64" else "ttyS0"
    arguments = ["-kernel", str(kernel.image),
                 "-initrd", str(_initramfs(kernel)),
                 "-append", " ".join([f"console={serial}", _KERNEL_ARGUMENTS, *kernel_args])]
    for disk in (userspace.disk, kernel.disk):
        arguments += ["-drive", f"file={escape(disk)},format=raw,if=virtio,"
                      "snapshot=on,cache=unsafe"]
    for tag, export in exports.items():
        arguments += ["-fsdev", f"local,id={tag},path={escape(export.path)},security_model=none,"
                      f"multidevs=remap,readonly={'off' if export.writable else 'on'}",
                      "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]
    return [*arguments,
            "-chardev", f"file,id=console,path={escape(console)},append=on",
            "-serial", "chardev:console", "-device", "virtio-rng-pci",
            "-device", "virtio-serial-pci",
            "-chardev", f"socket,id=commands,fd={port}",
            "-device", "virtserialport,chardev=commands,nr=1"]
