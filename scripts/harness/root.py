# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The Debian 13 root: a tree to build in, and the same as the guests' disk."""

import functools
from collections.abc import Mapping
from pathlib import Path

from . import apt
from .host import (CACHE, CHECKOUT, Argv, as_root, locked, make_disk, output,
                   step, words)

SUITE = "trixie"
TREE = CACHE / SUITE / "root"
DISK = CACHE / SUITE / "root.img"
CCACHE = CACHE / "ccache"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
CACHING_PATH = f"/usr/lib/ccache:{PATH}"
_INSTALLED = CACHE / SUITE / "installed"
_PACKED = CACHE / SUITE / "packed"


def _bootstrap(packages: list[str]) -> None:
    output(as_root(["rm", "-rf", TREE]))
    step("making the Debian root", as_root([
        "env", f"PATH={PATH}:/sbin:/bin",
        "mmdebstrap", "--mode=root", "--variant=apt", "--architectures=amd64",
        f"--keyring={apt.KEYRING}", f"--include={','.join(packages)}",
        '--aptopt=Acquire::Retries "3"', '--aptopt=APT::Sandbox::User "root"',
        "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        "--dpkgopt=path-exclude=/usr/share/man/*/*",
        SUITE, TREE, f"deb {apt.mirror()} {SUITE} main"]))


def _add(packages: list[str]) -> None:
    network = [word for path in ("/etc/hosts", "/etc/resolv.conf")
               for word in ("--ro-bind", path, path)]
    step("adding packages to the Debian root", as_root([
        "bwrap", "--bind", TREE, "/", "--dev", "/dev", "--proc", "/proc",
        "--tmpfs", "/tmp", *network, "--setenv", "PATH", PATH,
        "--setenv", "DEBIAN_FRONTEND", "noninteractive", "sh", "-ec",
        'dpkg --configure -a; apt-get update; '
        'apt-get install -y --no-install-recommends "$@"; apt-get distclean',
        "sh", *packages]))


def _recorded(stamp: Path) -> set[str]:
    return set(words(stamp)) if stamp.exists() else set()


@functools.cache
def prepare() -> None:
    """Make the root, or add to it what the package list has gained."""
    apt.install_host_packages()
    CCACHE.mkdir(parents=True, exist_ok=True)
    wanted = set(words(CHECKOUT / "scripts/guest-packages.txt"))
    if wanted <= _recorded(_PACKED):
        return
    with locked(TREE):
        have = _recorded(_INSTALLED)
        if missing := sorted(wanted - have):
            (_add if have else _bootstrap)(missing)
            _INSTALLED.write_text("\n".join(sorted(have | wanted)))
        if not wanted <= _recorded(_PACKED):
            make_disk("packing the Debian root", TREE, DISK, "8G")
            _PACKED.write_text(_INSTALLED.read_text())


def inside(argv: Argv, mounts: Mapping[str, Path] = {},
           cwd: Path | str = CHECKOUT) -> Argv:
    """A command that runs in the root, with the checkout at its own path.

    It has no network, can write only to the checkout and to mounts, and
    leaves neither a process nor a mount behind.
    """
    prepare()
    command: list[str | Path] = [
        "bwrap", "--die-with-parent", "--unshare-pid", "--unshare-net",
        "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--clearenv"]
    for name in ("usr", "etc", "var"):
        command += ["--ro-bind", TREE / name, f"/{name}"]
    for name in ("bin", "sbin", "lib", "lib64"):
        command += ["--symlink", f"usr/{name}", f"/{name}"]
    # Places where a checkout may be, and so where a mount point is made.
    for name in ("/usr/src", "/usr/local", "/var/tmp"):
        command += ["--tmpfs", name]
    for target, source in {str(CHECKOUT): CHECKOUT, "/ccache": CCACHE,
                           **mounts}.items():
        command += ["--bind", source, target]
    for name, value in {"PATH": PATH, "HOME": "/tmp", "LANG": "C.UTF-8",
                        "CCACHE_DIR": "/ccache", "CCACHE_NOHASHDIR": "1",
                        "CCACHE_BASEDIR": str(CHECKOUT),
                        "CCACHE_SLOPPINESS": "pch_defines,time_macros",
                        }.items():
        command += ["--setenv", name, value]
    return [*command, "--chdir", cwd, *argv]
