# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Every linter, on every file that it understands."""

import json
import re
import shlex
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import build, kernels, layers, library_layers, root
from .host import BUILD, CHECKOUT, Argv, Failure, jobs, output, say, setting

_LICENCE = "SPDX-License-Identifier: "
_CPP = r"\.[ch]pp$"
_KERNEL_C = r"^(drivers|include/compat|uapi)/.*\.[ch]$"
_PYTHON = r"\.py$|^scripts/rxe-vm$"
_SHELL = r"\.sh$|^\.ci/run$|^scripts/guest/init$"
_SOURCE = rf"\.[ch]$|{_CPP}|{_PYTHON}|{_SHELL}|(Makefile|Kbuild|Lists\.txt)$"

Job = tuple[str, Argv]


def _matching(pattern: str, files: list[str]) -> list[str]:
    return [name for name in files if re.search(pattern, name)]


def _chosen() -> list[str]:
    paths = shlex.split(setting("FILES"))
    for path in paths:
        if not build.sources(path):
            raise Failure(f"no file matches '{path}'")
    return build.sources(*paths)


def _unlicensed(files: list[str]) -> list[str]:
    return [name for name in _matching(_SOURCE, files) if _LICENCE not in
            "".join((CHECKOUT / name).read_text().splitlines()[:2])]


def _kernel_jobs(files: list[str]) -> Iterator[Job]:
    code = _matching(_KERNEL_C, files)
    patches = _matching(r"(?<!cover-letter)\.patch$", files)
    if not code and not patches:
        return
    kernel = kernels.get(kernels.DEFAULT)
    linux = kernel.unpack("scripts/checkpatch.pl", "scripts/spelling.txt",
                          "scripts/const_structs.checkpatch")
    # It would take a patch that git tracks for a source file.
    checkpatch = ["env", "GIT_DIR=/nonexistent", "/linux/scripts/checkpatch.pl",
                  "--no-tree", "--terse", "--quiet", "--show-types"]
    # This header expands a table with macros that are parts of statements.
    expanding = _matching(r"/rxe_cause\.h$", code)
    for options, names in (
            (["--file"], [name for name in code if name not in expanding]),
            (["--file", "--ignore=COMPLEX_MACRO,MACRO_ARG_UNUSED,"
              "MACRO_WITH_FLOW_CONTROL,TRAILING_SEMICOLON"], expanding),
            (["--patch"], patches)):
        if names:
            yield "checkpatch", root.inside([*checkpatch, *options, *names],
                                            {"/linux": linux})
    if code:
        build.module(kernel.name)
        # It cannot follow a lock that a function returns held; lockdep does.
        yield "sparse", build.kbuild(
            kernel, BUILD / kernel.name / "module", *build.STRICT, "C=2",
            "CF=-Wsparse-error -Wno-context", "modules")


def _python_jobs(files: list[str]) -> Iterator[Job]:
    if not (code := _matching(_PYTHON, files)):
        return
    yield "flake8", root.inside(["flake8", *code])
    # Tests need no annotations. Each directory is a program of its own.
    typed = [name for name in code if not re.search(
        r"^tools/testing/(scenarios/|.*/(test_[^/]*|[^/]*_test)\.py$)", name)]
    # The Python module's stubs are generated, so it is checked where it is built.
    if any(name.startswith("tools/python/") or "import rflush" in (CHECKOUT / name).read_text()
           for name in typed):
        build.tools("rflush-python")
    site = build.PYTHON_SITE.relative_to(CHECKOUT)
    typed = [re.sub("^tools/python/", f"{site}/", name) for name in typed]
    for folder in sorted({Path(name).parent for name in typed}):
        yield f"mypy {folder}", root.inside([
            "mypy", f"--cache-dir={BUILD}/mypy/{folder}",
            *(name for name in typed if Path(name).parent == folder)])


def _as_compiled(units: list[str], database: Path) -> list[str]:
    """A unity build compiles a target's files as one, and they are linted so."""
    commands = json.loads((database / "compile_commands.json").read_text())
    unities = {command["file"]: Path(command["file"]).read_text()
               for command in commands if "/Unity/" in command["file"]}
    return sorted({next((unity for unity, text in unities.items() if f'/{unit}"' in text), unit)
                   for unit in units})


def _cpp_jobs(files: list[str]) -> Iterator[Job]:
    if code := _matching(_CPP, files):
        yield "clang-format", root.inside(
            ["clang-format", "--dry-run", "--Werror", *code])
    if units := _matching(r"\.cpp$", files):
        database = BUILD / "tidy"
        output(root.inside([
            "cmake", "-S", "tools", "-B", database, "-G", "Ninja",
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", build.WITH_PYTHON,
            "-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON"]))
        for unit in _as_compiled(units, database):
            yield f"clang-tidy {unit}", root.inside(
                ["clang-tidy", "--quiet", "-p", database, unit])


def _passes(job: Job) -> bool:
    name, argv = job
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        say(re.sub(r"(?m)^total: 0 errors, 0 warnings.*\n", "", done.stdout)
            + f"lint: {name} failed")
    return not done.returncode


def check(files: list[str], workers: int) -> dict[str, bool]:
    """Whether each linter is content; those that are not have said why."""
    work = [*_python_jobs(files), *_kernel_jobs(files), *_cpp_jobs(files)]
    if scripts := _matching(_SHELL, files):
        work.append(("shellcheck", root.inside(["shellcheck", "-x",
                                                *scripts])))
    for name in (unlicensed := _unlicensed(files)):
        say(f"{name}: no {_LICENCE}in the first two lines")
    verdicts = {"licence": not unlicensed}
    if _matching(_KERNEL_C, files):
        tree = BUILD / kernels.DEFAULT / "module"
        output(build.kbuild(kernels.get(kernels.DEFAULT), tree, *build.STRICT,
                            *map(str, layers.objects_to_build(tree))))
        for fault in (faults := layers.faults(tree)):
            say(fault)
        verdicts["layers"] = not faults
    if _matching(f"^{library_layers.LIBRARY}/", files):
        for fault in (faults := library_layers.faults(CHECKOUT)):
            say(fault)
        verdicts["library layers"] = not faults
    with ThreadPoolExecutor(workers) as pool:
        for (name, _), passed in zip(work, pool.map(_passes, work)):
            linter = name.split()[0]
            verdicts[linter] = passed and verdicts.get(linter, True)
    return verdicts


def main() -> int:
    verdicts = check(_chosen(), jobs())
    say(", ".join(f"{name} {'ok' if passed else 'FAILED'}"
                  for name, passed in verdicts.items()))
    return not all(verdicts.values())


def reformat() -> None:
    if code := _matching(_CPP, _chosen()):
        output(root.inside(["clang-format", "-i", *code]))
