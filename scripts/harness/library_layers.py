# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Checks that the library's includes go down its layers, and that the log's core does no I/O."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

LIBRARY = Path("tools/rflush")
CORE = "log/core"
# Each folder, and the other folders whose headers it may include.
LAYERS: dict[str, set[str]] = {
    "common": set(),
    "memory": {"common"},
    "client": {"common"},
    "server": {"common", "memory"},
    CORE: set(),
    "log": {"common", "client", CORE},
    "cluster": {"common", "client", CORE, "log"},
}
# The layer of each public header that is not the log's.
_PUBLIC = {"error.hpp": "common", "key.hpp": "common", "setting.hpp": "common",
           "types.hpp": "common", "verbs.hpp": "common", "memory.hpp": "memory",
           "connection.hpp": "client", "server.hpp": "server"}
_LOG_LAYERS = {CORE, "log", "cluster"}

_CORE_MAY_INCLUDE = {"common/bytes.hpp", "common/fail.hpp"}
# Most C headers declare system calls, so the core gets only those that are known to compute.
_PURE_C_HEADER = re.compile(r"endian\.h|isa-l/.*|fmt/(core|format|ranges)\.h")
_IMPURE_STANDARD_HEADERS = {
    "atomic", "barrier", "condition_variable", "execution", "future", "latch", "mutex",
    "semaphore", "shared_mutex", "stop_token", "thread",
    "csignal", "cstdio", "ctime", "filesystem", "fstream", "iostream", "syncstream", "random"}
# A permitted header may declare these too.
_IMPURE_CALL = re.compile(
    r"(?:::now|\b(?:clock_gettime|gettimeofday|std::time|s?rand))\s*\(|\brandom_device\b")

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)


def _core_may_include_system_header(name: str) -> bool:
    if "." in name:
        return bool(_PURE_C_HEADER.fullmatch(name))
    return name not in _IMPURE_STANDARD_HEADERS


def _may_include(file: str, name: str, is_quoted: bool) -> bool:
    here = posixpath.dirname(file)
    allowed = {here, *LAYERS[here]}
    if public := re.fullmatch(r"rflush/([^/]+)", name):
        layer = _PUBLIC.get(public[1])
        return here == CORE or (layer in allowed if layer else here in _LOG_LAYERS)
    if name.startswith("rflush/"):
        header = posixpath.normpath(name.removeprefix("rflush/"))
    elif is_quoted:
        header = posixpath.normpath(f"{here}/{name}")
    else:
        return here != CORE or _core_may_include_system_header(name)
    return posixpath.dirname(header) in allowed or (here == CORE and header in _CORE_MAY_INCLUDE)


def file_faults(file: str, text: str) -> Iterator[str]:
    """What is wrong in one source, whose path is given from the library's folder."""
    here = posixpath.dirname(file)
    if here not in LAYERS:
        yield f"{file}: no layer has this folder"
        return
    for bracket, name in _INCLUDE.findall(text):
        if not _may_include(file, name, bracket == '"'):
            yield f"{file} includes {name}, which {here}/ may not use"
    if here == CORE:
        for call in _IMPURE_CALL.findall(_COMMENT_OR_STRING.sub("", text)):
            yield f"{file} uses {call.strip(':( ')}; the core must be given the time and any seed"


def faults(checkout: Path) -> list[str]:
    library = checkout / LIBRARY
    return [f"{LIBRARY}/{fault}" for file in sorted(library.rglob("*.[ch]pp"))
            for fault in file_faults(file.relative_to(library).as_posix(), file.read_text())]
