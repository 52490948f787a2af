# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""`make deb`: the Debian packages, built in the root and checked by lintian."""

import shutil
from pathlib import Path

from . import build, root
from .host import BUILD, jobs, locked, say, step

FOLDER = BUILD / "deb"


def packages(system: root.Root = root.DEBIAN_13, folder: Path = FOLDER) -> dict[str, Path]:
    tree = folder / "rxe-flush"
    with locked(folder):
        shutil.rmtree(folder, ignore_errors=True)
        build.copy_checkout(tree)
        # Debian 12 has no nanobind.
        profiles = ["--build-profiles=nopython"] if system == root.DEBIAN_12 else []
        step("building the packages", system.inside(
            ["env", f"PATH={root.CACHING_PATH}", "dpkg-buildpackage", "--build=binary",
             "--no-sign", f"--jobs={jobs()}", *profiles], cwd=tree))
        step("running lintian", system.inside(
            ["lintian", "--fail-on", "error,warning", *folder.glob("*.changes")]))
    return {deb.name.partition("_")[0]: deb for deb in sorted(folder.glob("*.deb"))}


def main() -> None:
    for deb in packages().values():
        say(str(deb))
