# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""`make deb`: the Debian packages, built in the root and checked by lintian."""

import shutil
from pathlib import Path

from . import build, root
from .host import BUILD, CHECKOUT, jobs, locked, say, step

FOLDER = BUILD / "deb"


def packages() -> dict[str, Path]:
    """Build from a copy of the sources, so that nothing stale gets in."""
    tree = FOLDER / "rxe-flush"
    with locked(FOLDER):
        shutil.rmtree(FOLDER, ignore_errors=True)
        for name in build.sources():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, tree / name)
        step("building the packages", root.inside(
            ["env", f"PATH={root.CACHING_PATH}", "dpkg-buildpackage", "--build=binary",
             "--no-sign", f"--jobs={jobs()}"], cwd=tree))
        step("running lintian", root.inside(
            ["lintian", "--fail-on", "error,warning", *FOLDER.glob("*.changes")]))
    return {deb.name.partition("_")[0]: deb for deb in sorted(FOLDER.glob("*.deb"))}


def main() -> None:
    for deb in packages().values():
        say(str(deb))
