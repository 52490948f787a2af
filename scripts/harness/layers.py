# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Checks that the driver's calls and includes go down its layers, and never up or across."""

import graphlib
import re
from collections.abc import Iterator
from pathlib import Path

from .host import output

DRIVER = Path("drivers/infiniband/sw/rxe")
# From the top. Folders in one row do not know each other. The last row is the
# files beside module.c, which any may use.
LAYERS = [["module"], ["verbs"], ["qp"], ["requester", "responder"], ["queue"], ["engine"],
          ["net", "mem"], ["lab"], ["cause"], ["abi"], ["wire"], [""]]
_DEPTH = {folder: depth for depth, row in enumerate(LAYERS) for folder in row}
# The only headers of these folders that others may include.
_PUBLIC = {"qp": ["qp.h", "table.h"], "requester": ["requester.h"], "responder": ["responder.h"],
           "lab": ["lab.h", "mapping.h", "subject.h", "watch.h"]}
_HIDDEN_FROM_VERBS = "requester", "responder", "engine"
# It only includes files of all layers. They are judged one by one.
_UNITY = "fast_path.c"


def _included(file: Path) -> list[Path]:
    return [Path(name) for name in re.findall(r'(?m)^#include "(.*)"', file.read_text())]


def objects_to_build(tree: Path) -> list[Path]:
    """faults() needs these, but a build of the module does not make them."""
    return [DRIVER / file.with_suffix(".o") for file in _included(tree / DRIVER / _UNITY)]


def _folder(file: Path) -> str:
    return "module" if file.with_suffix("") == Path("module") else "".join(file.parts[:-1])


def _may_use(user: Path, used: Path) -> bool:
    here, there = _folder(user), _folder(used)
    return here == there or _DEPTH[here] < _DEPTH[there]


def _reached(header: Path, includes: dict[Path, list[Path]]) -> set[Path]:
    return {header}.union(*(_reached(other, includes) for other in includes[header]))


def _include_faults(source: Path) -> Iterator[str]:
    includes = {file.relative_to(source): _included(file)
                for file in sorted(source.rglob("*.[ch]")) if file.name != _UNITY}
    if unknown := {_folder(file) for file in includes} - _DEPTH.keys():
        yield f"{', '.join(unknown)}: no layer has this folder"
        return
    for file, headers in includes.items():
        for header in headers:
            here, there = _folder(file), _folder(header)
            # The tracepoints print packets.
            if not _may_use(file, header) and (here, there) != ("", "wire"):
                yield f"{file} includes {header}, which is not below it"
            elif here != there and header.name not in _PUBLIC.get(there, [header.name]):
                yield f"{file} includes {header}, which is private"
            elif here == "verbs" and any(_folder(one) in _HIDDEN_FROM_VERBS
                                         for one in _reached(header, includes)):
                yield f"{file} sees inside the engines through {header}"


def _call_faults(built: Path) -> Iterator[str]:
    """From the object files, so that a declaration in the wrong header hides nothing."""
    listing = output(["nm", "-AP", *(file.with_suffix(".o").relative_to(built)
                                     for file in sorted(built.rglob("*.c"))
                                     if file.with_suffix(".o").exists()
                                     and file.name != _UNITY)], cwd=built)
    symbols = [(Path(file).with_suffix(".c"), name, kind)
               for file, name, kind in re.findall(r"(?m)^(\S+): (\S+) (\w)", listing)]
    defined = {name: file for file, name, kind in symbols if kind == "T"}
    calls: dict[Path, set[Path]] = {}
    for file, name, kind in symbols:
        if kind == "U" and name in defined:
            calls.setdefault(file, set()).add(defined[name])
            if not _may_use(file, defined[name]):
                yield f"{file} calls {name}() of {defined[name]}, which is not below it"
    try:
        graphlib.TopologicalSorter({file: callees for file, callees in calls.items()
                                    if _folder(file) == "mem"}).prepare()
    except graphlib.CycleError as cycle:
        yield f"these call each other in a circle: {', '.join(map(str, cycle.args[1]))}"


def faults(tree: Path) -> list[str]:
    """What is wrong in a tree where the module has been built."""
    return list(_include_faults(tree / DRIVER)) or list(_call_faults(tree / DRIVER))
