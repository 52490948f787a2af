# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Debian's archive: packages for the host, and downloads from any suite."""

import functools
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .host import CACHE, Argv, Failure, jobs, locked, output, say, step

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# What every guest needs; the rxe-vm package depends on these.
GUEST_PACKAGES = ("binutils", "bubblewrap", "debian-archive-keyring", "e2fsprogs", "kmod",
                  "xz-utils", "zstd")
HOST_PACKAGES = (*GUEST_PACKAGES, "git", "mmdebstrap", "python3-pytest", "uidmap")


@functools.cache
def install_host_packages(names: tuple[str, ...] = HOST_PACKAGES) -> None:
    try:
        known = subprocess.run(
            ["dpkg-query", "-Wf", "${Package} ${db:Status-Status}\n",
             *names], text=True, capture_output=True).stdout
    except FileNotFoundError:
        raise Failure("the guests need a Debian 12 or 13 host; elsewhere, use "
                      "`make load` and `make check` in a test VM") from None
    missing = [name for name in names
               if f"{name} installed" not in known.splitlines()]
    if not missing:
        return
    install = ["apt-get", "install", "-y", "--no-install-recommends", *missing]
    sudo = ["sudo"] if os.geteuid() else []
    say(f"this machine lacks {' '.join(missing)}")
    if sudo and subprocess.call("sudo -v", shell=True):
        raise Failure(f"cannot become root; ask for: {' '.join(install)}")
    step("updating the package lists", [*sudo, "apt-get", "update"])
    step("installing host packages",
         [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", *install])


def mirror() -> str:
    """The Debian mirror that the host itself uses."""
    if chosen := os.environ.get("RXE_MIRROR"):
        return chosen
    found = output(["apt-get", "indextargets", "--format", "$(REPO_URI)",
                    "Label: Debian"]).split()
    if not found:
        raise Failure("apt knows no Debian mirror: run `apt-get update`, or "
                      "set RXE_MIRROR to a mirror's URL")
    return found[0]


class Suite:
    """One suite's index, kept apart from the host's own apt state."""

    def __init__(self, name: str, architecture: str = "amd64") -> None:
        self.name, self._architecture = name, architecture
        self.state = CACHE / "apt" / f"{name}-{architecture}"
        with locked(self.state):
            (self.state / "lists/partial").mkdir(parents=True, exist_ok=True)
            (self.state / "status").touch()
            (self.state / "sources.list").write_text(
                f"deb [signed-by={KEYRING}] {mirror()} {name} main\n")
            step(f"reading the index of {name}",
                 self._apt("apt-get", "update", "--error-on=any"))

    def _apt(self, tool: str, *arguments: str) -> Argv:
        options = {"Dir::State": self.state, "Dir::Cache": self.state,
                   "Dir::State::status": self.state / "status",
                   # Nothing is installed, and each download has a folder of its own.
                   "Debug::NoLocking": "true",
                   "Dir::Etc::SourceList": self.state / "sources.list",
                   "Dir::Etc::SourceParts": "/dev/null",
                   "APT::Architecture": self._architecture,
                   "APT::Architectures": self._architecture,
                   "Acquire::Languages": "none", "Acquire::Retries": 3,
                   "APT::Sandbox::User": "root"}
        return [tool, *(f"-o{key}={value}" for key, value in options.items()),
                *arguments]

    def names(self, pattern: str) -> list[str]:
        """The matching package names, with the highest numbers last."""
        names = output(self._apt("apt-cache", "pkgnames")).split()
        return sorted((name for name in names if re.fullmatch(pattern, name)),
                      key=lambda name: [*map(int, re.findall(r"\d+", name))])

    def field(self, package: str, name: str) -> str:
        record = output(self._apt("apt-cache", "show", "--no-all-versions",
                                  package))
        found = re.search(f"^{name}: (.*)", record, re.MULTILINE)
        return found[1] if found else ""

    def unpack(self, title: str, packages: list[str], tree: Path,
               with_dependencies: bool = False) -> None:
        """Put the packages' files into a tree, and run none of their scripts."""
        with tempfile.TemporaryDirectory(dir=self.state) as folder:
            fetch = (["install", "-y", "--download-only", "--no-install-recommends",
                      f"-oDir::Cache::Archives={folder}"] if with_dependencies else ["download"])
            step(title, self._apt("apt-get", *fetch, *packages), cwd=Path(folder))
            tree.mkdir(parents=True, exist_ok=True)
            with ThreadPoolExecutor(jobs()) as pool:
                list(pool.map(lambda package: output(["dpkg-deb", "-x", package, tree]),
                              Path(folder).glob("*.deb")))
