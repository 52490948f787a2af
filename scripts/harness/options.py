# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a user may ask of their machines, from rxe-vm's command line or from pytest."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from . import kernels
from .host import Failure

Size = int | str
Folder = str | os.PathLike[str]


def parse_size(size: Size) -> int:
    """Bytes. Every unit is a power of 1024."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])i?)?B?", str(size).strip(), re.IGNORECASE)
    if not found:
        raise Failure(f"'{size}' is not a size such as 512M or 4GiB")
    return int(Fraction(found[1]) * 1024 ** " KMGT".index((found[2] or " ").upper()))


def parse_seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h)?", text.strip().lower())
    if not found or not float(found[1]):
        raise Failure(f"'{text}' is not a time such as 90, 90s, 10m or 1h")
    return float(found[1]) * {"m": 60, "min": 60, "h": 3600}.get(found[2], 1)


@dataclass(frozen=True, kw_only=True)
class Options:
    kernel: Folder = kernels.DEFAULT
    driver: str = "ours"
    module_args: Sequence[str] = ()
    cpus: int = 2
    memory: Size = "2G"
    nvdimm: Size | None = None
    disk: Size | None = None
    root: Folder = "/"
    # Beside the working directory, the folders in which changes reach the host.
    share: Sequence[Folder] = ()
    # Whether a checkout builds its programs, and puts them on the guests' PATH.
    programs: bool = True

    @property
    def shared(self) -> Sequence[Folder]:
        """`share` as a list, even if it was given as one folder."""
        return [self.share] if isinstance(self.share, str | os.PathLike) else self.share
