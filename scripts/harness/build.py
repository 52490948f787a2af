# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Incremental builds of the module and of tools/, in the Debian root."""

import functools
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from . import kernels, root
from .host import BUILD, CHECKOUT, Argv, Failure, jobs, locked, output, setting

TOOLS = BUILD / "tools"
PROGRAMS = TOOLS / "bin"
NBDKIT_PLUGIN = TOOLS / "nbdkit/nbdkit-rflush-plugin.so"
PYTHON_SITE = TOOLS / "python/site"
WITH_PYTHON = "-DRFLUSH_PYTHON=ON"
STRICT = ("W=1", "KCFLAGS=-Werror")
_MODULE_SOURCES = ("Kbuild", "drivers/infiniband/sw", "include/compat", "uapi")

Edits = Mapping[str, Callable[[str], str]]


def _shown(title: str, argv: Argv) -> None:
    if subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=2):
        raise Failure(f"cannot build {title}")


def sources(*paths: str) -> list[str]:
    """The files below these paths, but for those that git ignores."""
    listed = output(["git", "ls-files", "-zco", "--exclude-standard", "--",
                     *paths], cwd=CHECKOUT).split("\0")
    return sorted({name for name in listed if (CHECKOUT / name).is_file()})


def copy_checkout(tree: Path) -> None:
    """A fresh copy of the sources, so that nothing stale gets into a build."""
    shutil.rmtree(tree, ignore_errors=True)
    for name in sources():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, tree / name)


def _copy_sources(tree: Path, edits: Edits, *paths: str) -> None:
    """Each build has its own copy, to edit, and since Kbuild writes beside the sources."""
    names = sources(*paths)
    if unknown := set(edits) - set(names):
        raise Failure(f"not among the sources: {', '.join(unknown)}")
    manifest = tree / "copied"
    if manifest.exists():
        for gone in set(manifest.read_text().splitlines()) - set(names):
            (tree / gone).unlink(missing_ok=True)
    for name in names:
        text = (CHECKOUT / name).read_bytes()
        if name in edits and text == (text := edits[name](text.decode()).encode()):
            raise Failure(f"the edit of {name} changes nothing")
        copy = tree / name
        if not copy.exists() or copy.read_bytes() != text:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(text)
            copy.chmod((CHECKOUT / name).stat().st_mode)
    manifest.write_text("\n".join(names))


def kbuild(kernel: kernels.Kernel, tree: Path, *arguments: str) -> Argv:
    """Kbuild on a tree, mounted where its path has no spaces."""
    return kernel.toolchain.inside(
        ["env", f"PATH={root.CACHING_PATH}", "make", "-s", f"-j{jobs()}",
         "-C", kernel.headers, "M=/module", "CONFIG_DEBUG_INFO_BTF_MODULES=",
         *arguments], {kernels.MOUNT: kernel.layer, "/module": tree})


def strip(built: Path, folder: Path) -> Path:
    """A copy without debug information, which a guest loads much faster."""
    stripped, fresh = folder / built.name, folder / f"{built.name}.new"
    output(["strip", "--strip-debug", "-o", fresh, built])
    return fresh.replace(stripped)


def _build(kernel: str, tree: Path, arguments: Sequence[str]) -> Path:
    _shown(f"the module for {kernel}",
           kbuild(kernels.get(kernel), tree, *arguments, "modules"))
    if kernel in kernels.ARM64:  # No guest loads it, and the host's strip cannot read it.
        return tree / "rdma_rxe.ko"
    (tree / "stripped").mkdir(exist_ok=True)
    return strip(tree / "rdma_rxe.ko", tree / "stripped")


def variant(kernel: str, name: str, edits: Edits = {},
            arguments: Sequence[str] = ()) -> Path:
    """A module whose sources, named from the checkout, are edited first."""
    tree = BUILD / kernel / name
    with locked(tree):
        tree.mkdir(exist_ok=True)
        _copy_sources(tree, edits, *_MODULE_SOURCES)
        return _build(kernel, tree, arguments)


def has_commit(commit: str) -> bool:
    """A shallow clone lacks the older ones."""
    return not subprocess.call(["git", "cat-file", "-e", f"{commit}^{{commit}}"],
                               cwd=CHECKOUT, stderr=subprocess.DEVNULL)


def extract(commit: str, tree: Path, *paths: str) -> None:
    """These paths as they were at a commit of this checkout's history."""
    tree.mkdir(exist_ok=True)
    archive = tree / "sources.tar"
    output(["git", "archive", "-o", archive, commit, *paths], cwd=CHECKOUT)
    # The files bear the commit's time, so a second build has nothing to do.
    output(["tar", "-xf", archive, "--no-same-owner"], cwd=tree)


def module_at(kernel: str, commit: str) -> Path:
    tree = BUILD / kernel / commit
    with locked(tree):
        extract(commit, tree, *_MODULE_SOURCES)
        return _build(kernel, tree, ())


@functools.cache
def module(kernel: str) -> Path:
    return variant(kernel, "module", arguments=STRICT)


def cmake(tree: Path, options: Sequence[str], targets: Sequence[str]) -> None:
    """Build tools/ in a tree, which is configured again if the options change."""
    with locked(tree):
        stamp = tree / "options"
        if not stamp.exists() or stamp.read_text() != " ".join(options):
            output(root.inside([
                "cmake", "-S", "tools", "-B", tree, "-G", "Ninja",
                "-DCMAKE_CXX_FLAGS=-O1", "-DCMAKE_C_FLAGS=-O1",
                "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON",
                "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
                "-DCMAKE_C_COMPILER_LAUNCHER=ccache",
                "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache", *options]))
            stamp.write_text(" ".join(options))
        _shown("tools/", root.inside(
            ["ninja", "-C", tree, f"-j{jobs()}", *targets]))


def tools_variant(name: str, edits: Edits, targets: Sequence[str]) -> Path:
    """The folder of programs whose sources, named from the checkout, are edited first."""
    tree = BUILD / name
    with locked(tree):
        _copy_sources(tree, edits, "tools", "include", "uapi", "drivers")
        cmake(tree / "built", ["-S", str(tree / "tools")], targets)
    return tree / "built/bin"


@functools.cache
def tools(*targets: str) -> None:
    """Build these CMake targets, or all of them, into PROGRAMS."""
    cmake(TOOLS, [WITH_PYTHON], targets)


def chosen_tools() -> None:
    """What `make ... TARGET=` asked for."""
    if (target := setting("TARGET")) != "module":
        tools(*target.split())
