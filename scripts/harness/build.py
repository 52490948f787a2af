# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Incremental builds of the module and of tools/, in the Debian root."""

import functools
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from . import kernels, root
from .host import BUILD, CHECKOUT, Argv, Failure, jobs, locked, output, say, setting, step

TOOLS = BUILD / "tools"
PROGRAMS = TOOLS / "bin"
NBDKIT_PLUGIN = TOOLS / "nbdkit/nbdkit-rflush-plugin.so"
PYTHON_SITE = TOOLS / "python/site"
ARM64_PROGRAMS = BUILD / "tools-arm64/bin"
RELOCATED = BUILD / "kit/relocated"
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


def _module_sources() -> list[str]:
    """Found without git, since neither the package nor a release's archive is a repository."""
    return ["Kbuild", *sorted(
        str(file.relative_to(CHECKOUT)) for folder in _MODULE_SOURCES
        for file in (CHECKOUT / folder).glob("**/[!.]*.[ch]"))]


def copy_checkout(tree: Path) -> None:
    """A fresh copy of the sources, so that nothing stale gets into a build."""
    shutil.rmtree(tree, ignore_errors=True)
    for name in sources():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, tree / name)
    shutil.copy(CHECKOUT / "scripts/rxe_vm", tree / "scripts", follow_symlinks=False)


def _copy_sources(tree: Path, edits: Edits, names: Sequence[str]) -> None:
    """Each build has its own copy, to edit, and since Kbuild writes beside the sources."""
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


def drop_stale_objects(tree: Path, kernel_disk: Path) -> None:
    """A kernel's headers do not tell Kbuild that its configuration has changed.

    Objects that were compiled for the old one would link, and crash the guest.
    """
    stamp, packed_at = tree / "kernel-packed-at", str(kernel_disk.stat().st_mtime_ns)
    if not stamp.exists() or stamp.read_text() != packed_at:
        for stale in tree.rglob("*.o"):
            stale.unlink()
        stamp.write_text(packed_at)


def kbuild(kernel: kernels.Kernel, tree: Path, *arguments: str) -> Argv:
    drop_stale_objects(tree, kernel.disk)
    return kernel.make(tree, ["-s", f"-j{jobs()}", "CONFIG_DEBUG_INFO_BTF_MODULES=", *arguments])


def strip(built: Path, folder: Path, tool: Argv = ("strip",)) -> Path:
    """A copy without debug information, which a guest loads much faster."""
    stripped, fresh = folder / built.name, folder / f"{built.name}.new"
    output([*tool, "--strip-debug", "-o", fresh, built])
    return fresh.replace(stripped)


def _build(kernel: str, tree: Path, arguments: Sequence[str]) -> Path:
    _shown(f"the module for {kernel}",
           kbuild(kernels.get(kernel), tree, *arguments, "modules"))
    (tree / "stripped").mkdir(exist_ok=True)
    tool = root.ARM64.on_host("aarch64-linux-gnu-strip") if kernel in kernels.ARM64 else ["strip"]
    return strip(tree / "rdma_rxe.ko", tree / "stripped", tool)


def variant(kernel: str, name: str, edits: Edits = {},
            arguments: Sequence[str] = ()) -> Path:
    """A module whose sources, named from the checkout, are edited first."""
    target, names = kernels.get(kernel), _module_sources()
    tree = BUILD / target.name / name
    with locked(tree):
        tree.mkdir(exist_ok=True)
        _copy_sources(tree, edits, names)
        # Kbuild takes seconds to find that it has nothing to do, and every boot asks.
        inputs = repr([arguments, *((str(file), file.stat().st_mtime_ns) for file in [
            target.disk, *(tree / source for source in names)])])
        stamp, built = tree / "inputs", tree / "stripped/rdma_rxe.ko"
        if not (built.exists() and stamp.exists() and stamp.read_text() == inputs):
            say(f"building the driver for {kernel} ...")
            built = _build(kernel, tree, arguments)
            stamp.write_text(inputs)
        return built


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
    # A warning that only the user's compiler or configuration gives must not stop them.
    is_own = isinstance(kernels.get(kernel), kernels.Own)
    return variant(kernel, "module", arguments=() if is_own else STRICT)


def _configure(system: root.Root, tree: Path, options: Sequence[str]) -> None:
    stamp = tree / "options"
    if not stamp.exists() or stamp.read_text() != " ".join(options):
        output(system.inside([
            "cmake", "-S", "tools", "-B", tree, "-G", "Ninja",
            "-DCMAKE_CXX_FLAGS=-O1", "-DCMAKE_C_FLAGS=-O1",
            "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON",
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
            "-DCMAKE_C_COMPILER_LAUNCHER=ccache",
            "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache", *options]))
        stamp.write_text(" ".join(options))


def cmake(tree: Path, options: Sequence[str], targets: Sequence[str],
          system: root.Root = root.DEBIAN_13) -> None:
    """Build tools/ in a tree, which is configured again if the options change."""
    with locked(tree):
        _configure(system, tree, options)
        _shown("tools/", system.inside(
            ["ninja", "-C", tree, f"-j{jobs()}", *targets]))


@functools.cache
def relocated(*targets: str) -> None:
    """Build these targets with the kit alone, into RELOCATED, for a guest on the host's root."""
    tree = RELOCATED.parent
    with locked(tree):
        _configure(root.KIT, tree, ["-DBUILD_TESTING=OFF"])
        step("building the programs",
             root.KIT.inside(["ninja", "-C", tree, f"-j{jobs()}", *targets]), quiet_seconds=5)
        RELOCATED.mkdir(exist_ok=True)
        for program in (tree / "bin").iterdir():
            copy = RELOCATED / program.name
            if not copy.exists() or copy.stat().st_mtime < program.stat().st_mtime:
                root.KIT.relocate(program, copy)


def tools_variant(name: str, edits: Edits, targets: Sequence[str]) -> Path:
    """The folder of programs whose sources, named from the checkout, are edited first."""
    tree = BUILD / name
    with locked(tree):
        _copy_sources(tree, edits, sources("tools", "include", "uapi", "drivers"))
        cmake(tree / "built", ["-S", str(tree / "tools")], targets)
    return tree / "built/bin"


@functools.cache
def tools(*targets: str) -> None:
    """Build these CMake targets, or all of them, into PROGRAMS."""
    cmake(TOOLS, [WITH_PYTHON], targets)


def chosen_tools() -> None:
    """What `make ... TARGET=` asked for."""
    if (target := setting("TARGET")) == "module":
        return
    if kernels.chosen() in kernels.ARM64:
        cmake(ARM64_PROGRAMS.parent, ["--toolchain", str(CHECKOUT / "scripts/arm64.cmake")],
              target.split() or ["programs/all", "rxe_test_verbs"], root.ARM64)
    else:
        tools(*target.split())
