# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The guests' kernels, each unpacked into a cached layer of its own.

A layer is mounted at /kernel, both in the build root and in a guest.
"""

import functools
import hashlib
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from . import apt, root
from .host import CACHE, CHECKOUT, Argv, Failure, jobs, locked, make_disk, output, step
from .kernel_tree import KernelTree

SUITES = {"6.12": "trixie", "7.3": "trixie-backports", "6.1": "bookworm"}
DEFAULT = "6.12"
# Whatever Debian unstable has. `make test-all` only builds for it.
UNSTABLE = "unstable"
# With pages of 4 and of 16 KiB.
ARM64 = ("arm64", "arm64-16k")
MOUNT = "/kernel"
# Most of a kernel's bulk drives hardware that no guest has.
_UNUSED = ["sound", "net/wireless", "net/bluetooth", "net/mac80211",
           *(f"drivers/{name}" for name in (
               "gpu", "media", "staging", "iio", "hid", "usb", "comedi",
               "input", "hwmon", "platform", "isdn", "bluetooth",
               "net/wireless", "net/ethernet", "infiniband/hw"))]
_EMULATED_NICS = [f"drivers/net/ethernet/intel/{name}" for name in ("e1000e", "igb")]


@dataclass(frozen=True)
class Kernel:
    name: str
    architecture: ClassVar[str] = "amd64"

    @property
    def home(self) -> Path:
        return CACHE / "kernels" / self.name

    @property
    def layer(self) -> Path:
        return self.home / "layer"

    @property
    def disk(self) -> Path:
        return self.home / "layer.img"

    @property
    def image(self) -> Path:
        return self.home / "vmlinux"

    @property
    def release(self) -> str:
        """What `uname -r` says."""
        return next((self.layer / "usr/lib/modules").iterdir()).name

    @property
    def headers(self) -> str:
        """KDIR, as seen where the layer is mounted."""
        return f"{MOUNT}/usr/src/linux-headers-{self.release}"

    @property
    def toolchain(self) -> root.Root:
        """The root that has the compiler with which it was built."""
        return root.UNSTABLE if self.name == UNSTABLE else root.KIT

    def make(self, tree: Path, arguments: Argv) -> Argv:
        """Kbuild on a module's tree, mounted where its path has no spaces."""
        return self.toolchain.inside(
            ["env", f"PATH={root.CACHING_PATH}", "make", "-C", self.headers, "M=/module",
             *arguments], {MOUNT: self.layer, "/module": tree}, cwd="/")

    def source(self) -> Path:
        """The tarball of Debian's source at this very version."""
        tarball = self.home / "source.tar.xz"
        with locked(tarball):
            if not tarball.exists():
                version = (self.home / "version").read_text()
                _fetch_source(self.name, version, tarball)
        return tarball

    def unpack(self, *paths: str) -> Path:
        """A cached tree that holds just these paths of the source."""
        key = hashlib.sha256(repr(paths).encode()).hexdigest()[:12]
        tree = self.home / f"source-{key}"
        with locked(tree):
            if not tree.exists():
                partial = tree.with_suffix(".partial")
                partial.mkdir(exist_ok=True)
                step(f"unpacking the source of {self.name}", [
                    "tar", "-xIxz -T0", "-f", self.source(), "-C", partial,
                    "--strip-components=1", "--no-same-owner",
                    *(f"linux-source-{self.name}/{path}" for path in paths)])
                partial.rename(tree)
        return tree


def _fetch_source(name: str, version: str, tarball: Path) -> None:
    with tempfile.TemporaryDirectory(dir=tarball.parent) as folder:
        work = Path(folder)
        try:
            apt.Suite(SUITES[name]).unpack(
                f"downloading the source of {name}",
                [f"linux-source-{name}={version}"], work)
        except Failure as failure:
            raise Failure(f"{failure}\nIf Debian has withdrawn {version}, "
                          f"remove {tarball.parent} to move to its successor"
                          ) from None
        (work / f"usr/src/linux-source-{name}.tar.xz").replace(tarball)


def _packages(suite: apt.Suite, name: str) -> list[str]:
    """The newest image and headers of a series, and their own parts."""
    series = r"\d+\.\d+" if name == UNSTABLE else re.escape(name)
    headers = suite.names(rf"linux-headers-{series}(\.\d+)?(-\d+|\+deb[\d+]+)-amd64")
    images = suite.names("linux-image-.*")
    complete = [package for package in headers
                if package.replace("headers", "image") in images]
    if not complete:
        raise Failure(f"Debian's {suite.name} offers no kernel {name}")
    wanted = [complete[-1].replace("headers", "image"), complete[-1]]
    return wanted + sorted({
        part for package in wanted for part in re.findall(
            r"linux-[a-z]+-\d[^ ,]*", suite.field(package, "Depends"))})


def _relocate_headers(kernel: Kernel) -> None:
    modules = kernel.layer / "usr/lib/modules" / kernel.release
    makefile = kernel.layer / kernel.headers.removeprefix(
        MOUNT + "/") / "Makefile"
    makefile.write_text(re.sub(r"(?<=[ =])/usr/src/", f"{MOUNT}/usr/src/",
                               makefile.read_text()))
    for name in ("build", "source"):
        (modules / name).unlink(missing_ok=True)
    (modules / "build").symlink_to(kernel.headers)


def _unpack_image(kernel: Kernel) -> None:
    """Decompress on the host: under emulation that takes seconds a boot."""
    packed = next(path for path in kernel.layer.rglob("vmlinuz*")
                  if not path.is_symlink()).read_bytes()
    # The x86 boot protocol: setup_sects, payload_offset and payload_length.
    start = (packed[0x1f1] + 1) * 512 + int.from_bytes(packed[0x248:0x24c],
                                                       "little")
    length = int.from_bytes(packed[0x24c:0x250], "little")
    payload = kernel.image.with_suffix(".zst")
    payload.write_bytes(packed[start:start + length - 4])
    output(["zstd", "-dqf", "--rm", payload])


def _finish_layer(kernel: Kernel) -> None:
    """Index the modules and pack the layer, which marks it as complete."""
    (kernel.layer / "lib").symlink_to("usr/lib")
    output(["/sbin/depmod", "-b", kernel.layer, kernel.release])
    make_disk(f"packing kernel {kernel.name}", kernel.layer, kernel.disk, "4G")


def _prepare_modules(kernel: Kernel) -> None:
    if (unmerged := kernel.layer / "lib").exists():
        (unmerged / "modules").rename(kernel.layer / "usr/lib/modules")
        shutil.rmtree(unmerged)
    modules = kernel.layer / "usr/lib/modules" / kernel.release / "kernel"
    for name in _EMULATED_NICS:
        (modules / name).rename(modules / "drivers/net" / Path(name).name)
    for name in _UNUSED:
        shutil.rmtree(modules / name, ignore_errors=True)
    step(f"decompressing the modules of {kernel.name}",
         ["sh", "-c", "find . -name '*.ko.xz' -print0 | "
          f"xargs -0r -n100 -P{jobs()} xz -d"], cwd=modules)


def _fetch(kernel: Kernel) -> None:
    suite = apt.Suite(SUITES.get(kernel.name, kernel.toolchain.suite))
    packages = _packages(suite, kernel.name)
    (kernel.home / "version").write_text(suite.field(packages[0], "Version"))
    suite.unpack(f"downloading kernel {kernel.name}", packages, kernel.layer)
    _prepare_modules(kernel)
    _relocate_headers(kernel)
    _unpack_image(kernel)
    _finish_layer(kernel)


@dataclass(frozen=True)
class Arm64(Kernel):
    """One of Debian 13's flavours for arm64."""

    architecture = "arm64"

    @property
    def toolchain(self) -> root.Root:
        return root.ARM64


def _fetch_arm64(kernel: Kernel) -> None:
    suite = apt.Suite(kernel.toolchain.suite, "arm64")
    headers = suite.names(rf"linux-headers-\d.*\d-{kernel.name}")[-1]
    common, kbuild = (re.findall(rf"linux-{part}-\d[^ ,]*", suite.field(headers, "Depends"))
                      for part in ("headers", "kbuild"))
    suite.unpack(f"downloading kernel {kernel.name}",
                 [headers.replace("headers", "image"), headers, *common], kernel.layer)
    # Its tools must run on the host.
    apt.Suite(suite.name).unpack("downloading its Kbuild", kbuild, kernel.layer)
    _prepare_modules(kernel)
    _relocate_headers(kernel)
    shutil.copy(next(kernel.layer.glob("boot/vmlinuz*")), kernel.image)
    _finish_layer(kernel)


@dataclass(frozen=True)
class Own(Kernel):
    """A kernel that the user has built. The host's compiler builds our module for it."""

    tree: KernelTree

    def make(self, tree: Path, arguments: Argv) -> Argv:
        return ["bwrap", "--die-with-parent", "--unshare-pid", "--ro-bind", "/", "/",
                "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run", "--dir", "/run/tmp",
                "--ro-bind", self.tree.path, self.tree.path, "--bind", tree, "/run/module",
                "--clearenv", "--setenv", "TMPDIR", "/run/tmp",
                "--setenv", "PATH", os.environ.get("PATH", root.PATH),
                "make", "-C", self.tree.path, "M=/run/module", *self.tree.compiler, *arguments]


def _own(path: Path) -> Kernel:
    tree = KernelTree(path)
    kernel = Own(f"own-{hashlib.sha256(bytes(path)).hexdigest()[:12]}", tree)
    apt.install_host_packages(apt.GUEST_PACKAGES)
    with locked(kernel.home):
        if not kernel.disk.exists() or kernel.disk.stat().st_mtime < tree.last_change():
            shutil.rmtree(kernel.home, ignore_errors=True)
            tree.install_modules(kernel.layer / "usr/lib/modules")
            shutil.copy(tree.image, kernel.image)
            _finish_layer(kernel)
    return kernel


def _debug() -> Kernel:
    """6.12 with the checkers on, rebuilt when its configuration changes."""
    kernel = Kernel("debug")
    fragment = CHECKOUT / "scripts/debug-kernel.config"
    built_from, tree = kernel.home / "fragment", kernel.home / "tree"
    with locked(kernel.home):
        if built_from.exists() and built_from.read_text() == fragment.read_text():
            return kernel
        built_from.unlink(missing_ok=True)
        shutil.rmtree(kernel.layer, ignore_errors=True)
        kernel.layer.mkdir(parents=True)
        if not tree.exists():
            get(DEFAULT).unpack("").rename(tree)
        step("building the debug kernel", root.inside(
            [fragment.with_suffix(".sh"), fragment, MOUNT, str(jobs())],
            {"/linux": tree, MOUNT: kernel.layer}, cwd="/linux"))
        # Booted uncompressed, it would run instrumented code before KASAN is up.
        shutil.copy(tree / "arch/x86/boot/bzImage", kernel.image)
        _finish_layer(kernel)
        shutil.copy(fragment, built_from)
    return kernel


def _is_whole(kernel: Kernel) -> bool:
    return kernel.disk.exists() and all(
        any(kernel.layer.glob(f"usr/lib/modules/*/kernel/drivers/net/{Path(name).name}"))
        for name in _EMULATED_NICS)


@functools.cache
def get(name: str) -> Kernel:
    """A kernel by its series, fetched on first use; or by its build directory."""
    if name == "debug":
        return _debug()
    if name not in (*SUITES, UNSTABLE, *ARM64):
        if Path(name).is_dir():
            return _own(Path(name).resolve())
        raise Failure(f"unknown kernel '{name}'; choose one of {', '.join(SUITES)}, "
                      f"{UNSTABLE}, debug, or name a kernel's build directory")
    kernel, fetch = (Arm64(name), _fetch_arm64) if name in ARM64 else (Kernel(name), _fetch)
    if not _is_whole(kernel):
        apt.install_host_packages(apt.GUEST_PACKAGES)
        with locked(kernel.home):
            if not _is_whole(kernel):
                shutil.rmtree(kernel.home, ignore_errors=True)
                kernel.home.mkdir()
                fetch(kernel)
    return kernel


def chosen() -> str:
    """The kernel that `make ... KERNEL=` asked for."""
    return os.environ.get("KERNEL") or DEFAULT
