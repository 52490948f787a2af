# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The patched ib_uverbs and ib_cm, for the kernel whose core lacks FLUSH."""

import functools
import hashlib
from pathlib import Path

from . import build, kernels, root
from .host import BUILD, CHECKOUT, Argv, jobs, locked, step

KERNEL = "6.1"
NAMES = ("ib_uverbs", "ib_cm")
PATCHES = CHECKOUT / "drivers/infiniband/core"
_SCRIPT = CHECKOUT / "scripts/series.sh"


def source() -> Path:
    return kernels.get(KERNEL).unpack("drivers/infiniband/core", "include/rdma",
                                      "include/uapi/rdma")


def command(patches: Path, out: Path) -> Argv:
    """series.sh, with the kernel's toolchain."""
    kernel = kernels.get(KERNEL)
    out.mkdir(parents=True, exist_ok=True)
    return kernel.toolchain.inside(
        ["env", f"PATH={root.CACHING_PATH}", "SOURCE=/linux", "PATCHES=/patches",
         f"JOBS={jobs()}", "/series.sh", kernel.headers, "/module"],
        {kernels.MOUNT: kernel.layer, "/linux": source(), "/module": out, "/patches": patches,
         "/series.sh": _SCRIPT}, cwd="/")


@functools.cache
def modules() -> dict[str, Path]:
    out = BUILD / KERNEL / "series"
    inputs = b"".join(path.read_bytes() for path in [
        _SCRIPT, kernels.get(KERNEL).home / "version", *sorted(PATCHES.glob("*.patch"))])
    stripped = out / hashlib.sha256(inputs).hexdigest()[:12]
    built = {name: stripped / f"{name}.ko" for name in NAMES}
    with locked(out):
        if not all(map(Path.exists, built.values())):
            step("building the series", command(PATCHES, out))
            stripped.mkdir(exist_ok=True)
            for module in built.values():
                build.strip(out / module.name, stripped)
    return built
