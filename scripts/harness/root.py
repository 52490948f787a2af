# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Debian roots: each is a tree to build in, and the same as a guest's disk."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import apt
from .host import (BUILD, CACHE, CHECKOUT, IS_INSTALLED, Argv, as_root, locked, make_disk,
                   output, step, words)

CCACHE = CACHE / "ccache"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
CACHING_PATH = f"/usr/lib/ccache:{PATH}"
# The only place where nbdkit looks for a plugin by its name.
NBDKIT_PLUGINS = "/usr/lib/x86_64-linux-gnu/nbdkit/plugins"
_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_LOADER = f"{_LIBRARIES}/ld-linux-x86-64.so.2"
_NETWORK = [word for path in ("/etc/hosts", "/etc/resolv.conf")
            for word in ("--ro-bind", path, path)]


def _listed(file: Path) -> frozenset[str]:
    return frozenset(words(file) if file.exists() else ())


@dataclass(frozen=True)
class Root:
    name: str
    suite: str
    packages: frozenset[str]
    architecture: str = "amd64"

    @property
    def tree(self) -> Path:
        return CACHE / self.name / "root"

    @property
    def disk(self) -> Path:
        return CACHE / self.name / "root.img"

    def _bootstrap(self, packages: list[str]) -> None:
        output(as_root(["rm", "-rf", self.tree]))
        step(f"making the {self.name} root", as_root([
            "env", f"PATH={PATH}:/sbin:/bin",
            "mmdebstrap", "--mode=root", "--variant=apt", "--architectures=amd64",
            f"--keyring={apt.KEYRING}", f"--include={','.join(packages)}",
            '--aptopt=Acquire::Retries "3"', '--aptopt=APT::Sandbox::User "root"',
            "--dpkgopt=force-unsafe-io",
            "--dpkgopt=path-exclude=/usr/share/locale/*",
            "--dpkgopt=path-exclude=/usr/share/man/*/*",
            self.suite, self.tree, f"deb {apt.mirror()} {self.suite} main"]))

    def _add(self, packages: list[str]) -> None:
        step(f"adding packages to the {self.name} root", as_root([
            "bwrap", "--bind", self.tree, "/", "--dev", "/dev", "--proc", "/proc",
            "--tmpfs", "/tmp", *_NETWORK, "--setenv", "PATH", PATH,
            "--setenv", "DEBIAN_FRONTEND", "noninteractive", "sh", "-ec",
            'dpkg --configure -a; apt-get update; '
            'apt-get install -y --no-install-recommends "$@"; '
            'apt-get clean; find /var/lib/apt/lists -type f -delete',
            "sh", *packages]))

    def prepare(self) -> None:
        """Make the root, or add to it what the package list has gained."""
        apt.install_host_packages()
        installed, packed = self.tree.with_name("installed"), self.tree.with_name("packed")
        if self.packages <= _listed(packed):
            return
        with locked(self.tree):
            have = _listed(installed)
            if missing := sorted(self.packages - have):
                (self._add if have else self._bootstrap)(missing)
                installed.write_text("\n".join(sorted(have | self.packages)))
            if not self.packages <= _listed(packed):
                make_disk(f"packing the {self.name} root", self.tree, self.disk, "8G",
                          by_root=True)
                packed.write_text(installed.read_text())

    def on_host(self, name: str) -> Argv:
        """A program of the root, with the root's libraries, that sees the host's files."""
        libraries = self.tree / _LIBRARIES
        return ["env", f"QEMU_MODULE_DIR={libraries}/qemu", self.tree / _LOADER,
                "--library-path", libraries, self.tree / "usr/bin" / name]

    def inside(self, argv: Argv, mounts: Mapping[str, Path] = {},
               cwd: Path | str = CHECKOUT, network: bool = False) -> Argv:
        """A command that runs in the root, with the checkout at its own path.

        It has no network unless asked, can write only to the checkout and to
        mounts, and leaves neither a process nor a mount behind.
        """
        self.prepare()
        for folder in (CCACHE, BUILD):
            folder.mkdir(parents=True, exist_ok=True)
        command: list[str | Path] = [
            "bwrap", "--die-with-parent", "--unshare-pid",
            "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--clearenv"]
        for name in ("usr", "etc", "var"):
            command += ["--ro-bind", self.tree / name, f"/{name}"]
        command += _NETWORK if network else ["--unshare-net"]
        for name in ("bin", "sbin", "lib", "lib64"):
            command += ["--symlink", f"usr/{name}", f"/{name}"]
        # Places where a checkout may be, and so where a mount point is made.
        for name in ("/usr/src", "/usr/local", "/var/tmp"):
            command += ["--tmpfs", name]
        checkout = {} if IS_INSTALLED else {str(CHECKOUT): CHECKOUT}
        build = {} if BUILD.is_relative_to(CHECKOUT) else {str(BUILD): BUILD}
        for target, source in {**checkout, **build, "/ccache": CCACHE, **mounts}.items():
            command += ["--bind", source, target]
        for name, value in {"PATH": PATH, "HOME": "/tmp", "LANG": "C.UTF-8",
                            "CCACHE_DIR": "/ccache", "CCACHE_NOHASHDIR": "1",
                            "CCACHE_BASEDIR": str(CHECKOUT),
                            "CCACHE_SLOPPINESS": "pch_defines,time_macros",
                            }.items():
            command += ["--setenv", name, value]
        return [*command, "--chdir", cwd, *argv]


class Unpacked(Root):
    """A root whose packages are unpacked, and not set up. That is quick, and needs no root."""

    def prepare(self) -> None:
        apt.install_host_packages(apt.GUEST_PACKAGES)
        unpacked = self.tree.with_name("unpacked")
        if self.packages <= _listed(unpacked):
            return
        with locked(self.tree):
            if self.packages <= _listed(unpacked):
                return
            unpacked.unlink(missing_ok=True)
            shutil.rmtree(self.tree, ignore_errors=True)
            for name in ("etc", "mnt", "var/tmp", "usr/src", "usr/local"):
                (self.tree / name).mkdir(parents=True)
            apt.Suite(self.suite, self.architecture).unpack(
                f"downloading the {self.name} root", sorted(self.packages), self.tree,
                with_dependencies=True)
            (self.tree / "usr/bin/awk").symlink_to("mawk")
            self._finish()
            unpacked.write_text("\n".join(sorted(self.packages)))

    def _finish(self) -> None:
        """Do what the packages' own scripts would have done, as far as it is needed."""


class Foreign(Unpacked):
    """A guest's root for another CPU, whose packages' scripts the host could not run."""

    def _finish(self) -> None:
        for name in ("passwd", "group"):
            shutil.copy(self.tree / f"usr/share/base-passwd/{name}.master",
                        self.tree / "etc" / name)
        # An emulated CPU would compile each module at each boot. The bytecode suits any CPU.
        DEBIAN_13.prepare()
        output([*DEBIAN_13.on_host("python3"), "-I", "-m", "compileall", "-qq",
                *self.tree.glob("usr/lib/python3*")])
        make_disk(f"packing the {self.name} root", self.tree, self.disk, "4G")


class Cross(Unpacked):
    """The compiler and the emulator for arm64."""

    _BORROWED = ("usr/include", "usr/lib/aarch64-linux-gnu", "usr/share/cmake",
                 "usr/share/pkgconfig")

    def _finish(self) -> None:
        for name in self._BORROWED:
            (self.tree / name).mkdir(parents=True, exist_ok=True)

    def inside(self, argv: Argv, mounts: Mapping[str, Path] = {},
               cwd: Path | str = CHECKOUT, network: bool = False) -> Argv:
        """The guests' libraries are where a multiarch system would have them."""
        ARM64_GUEST.prepare()
        borrowed = {f"/{name}": ARM64_GUEST.tree / name for name in self._BORROWED}
        return super().inside(argv, {**borrowed, **mounts}, cwd, network)


class Kit(Unpacked):
    """The emulator, the compilers, and the tools for a guest whose root is the host's.

    Such a guest has the kit at MOUNT.
    """

    MOUNT = "/run/rxe-vm"
    TOOLS = f"{MOUNT}/tools"
    _LENT = ("depmod", "ibv_devices", "ibv_devinfo", "ibv_rc_pingpong", "ip", "modinfo",
             "modprobe", "ndctl", "rdma", "rmmod", "ss", "tc")

    def relocate(self, program: Path, copy: Path) -> None:
        """Make a copy that takes its libraries from MOUNT, whatever libc the guest's root has."""
        libraries = f"{self.MOUNT}/{_LIBRARIES}"
        fresh = copy.with_name(f".{copy.name}")
        shutil.copy(program, fresh)
        patchelf = self.on_host("patchelf")
        # libibverbs would look for its provider in the root, and find another release's.
        if "libibverbs" in output([*patchelf, "--print-needed", fresh]):
            provider = next((self.tree / _LIBRARIES).glob("libibverbs/librxe-*.so"))
            output([*patchelf, "--add-needed", provider.name, fresh])
        output([*patchelf, "--force-rpath", "--set-rpath", f"{libraries}:{libraries}/libibverbs",
                fresh])
        output([*patchelf, "--set-interpreter", f"{self.MOUNT}/{_LOADER}", fresh])
        fresh.replace(copy)

    def _finish(self) -> None:
        for name in ("cc", "gcc", "gcc-12", "x86_64-linux-gnu-gcc-12", "x86_64-linux-gnu-gcc-14"):
            (self.tree / "usr/lib/ccache" / name).symlink_to("../../bin/ccache")
        (self.tree / "usr/bin/cc").symlink_to("gcc")
        (self.tree / "usr/bin/c++").symlink_to("g++")
        (self.tree / "tools").mkdir()
        for name in self._LENT:
            program = next(self.tree.glob(f"usr/*bin/{name}"))
            self.relocate(program, self.tree / "tools" / name)
        make_disk("packing the kit", self.tree, self.disk, "4G")


DEBIAN_13 = Root("trixie", "trixie", _listed(CHECKOUT / "scripts/guest-packages.txt"))
DEBIAN_12 = Root("bookworm", "bookworm", _listed(CHECKOUT / "scripts/debian-12-packages.txt"))
KIT = Kit("kit", "trixie", _listed(CHECKOUT / "scripts/kit-packages.txt"))
_KBUILD = frozenset("coreutils dash diffutils findutils grep libelf1t64 make mawk sed".split())
# The headers bring whichever compiler their kernel was built with.
UNSTABLE = Unpacked("unstable", "sid", _KBUILD | {"linux-headers-amd64"})
ARM64 = Cross("arm64", "trixie", _KBUILD | frozenset(
    "ccache cmake g++-14-aarch64-linux-gnu libc-bin ninja-build perl pkgconf qemu-efi-aarch64 "
    "qemu-system-arm".split()))
ARM64_GUEST = Foreign("trixie-arm64", "trixie", _listed(CHECKOUT / "scripts/arm64-packages.txt"),
                      "arm64")

# All but the tests of other systems use Debian 13.
TREE, prepare, inside = DEBIAN_13.tree, DEBIAN_13.prepare, DEBIAN_13.inside
