# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The machine that runs the harness: its paths, its cache, its commands."""

import contextlib
import fcntl
import hashlib
import itertools
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# The rxe-vm package holds the harness and the driver's sources, but not tools/.
IS_INSTALLED = not (CHECKOUT / "tools").exists()
CACHE = Path(os.environ.get("RXE_CACHE")
             or Path(os.environ.get("XDG_CACHE_HOME")
                     or Path.home() / ".cache") / "rxe-flush").resolve()
BUILD = (CHECKOUT / "build" if os.access(CHECKOUT, os.W_OK) and not IS_INSTALLED
         else CACHE / "build" / hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:12])
LOGS = BUILD / "logs"
PROGRESS_SECONDS = 30

Argv = Sequence[str | Path]


class Failure(Exception):
    """Something went wrong, and the message tells a user all there is."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def echo(text: str) -> None:
    print(text, end="", flush=True)


def setting(name: str, default: str = "") -> str:
    """A variable of the make command."""
    return os.environ.get(name) or default


def number_setting(name: str, default: int) -> int:
    text = setting(name, str(default))
    if not text.isdecimal() or not int(text):
        raise Failure(f"{name} must be a positive whole number, not '{text}'")
    return int(text)


def jobs() -> int:
    return number_setting("JOBS", len(os.sched_getaffinity(0)))


def tail(path: Path, lines: int = 60) -> str:
    return "\n".join(path.read_text(errors="replace").splitlines()[-lines:])


def words(path: Path) -> list[str]:
    """The words of a list with # comments."""
    return shlex.split(path.read_text(), comments=True)


def output(argv: Argv, cwd: Path | None = None) -> str:
    """Run a short command and return what it printed."""
    done = subprocess.run(argv, cwd=cwd, text=True, capture_output=True,
                          stdin=subprocess.DEVNULL, errors="replace")
    if done.returncode:
        raise Failure(f"{shlex.join(map(str, argv))} failed:\n"
                      f"{done.stdout}{done.stderr}")
    return done.stdout


def step(title: str, argv: Argv, cwd: Path | None = None, quiet_seconds: float = 0) -> None:
    """Run a long command, showing a sign of life instead of its output."""
    LOGS.mkdir(parents=True, exist_ok=True)
    log = LOGS / (title.replace(" ", "-") + ".log")
    if not quiet_seconds:
        say(f"{title} ...")
    start = time.monotonic()
    pauses = itertools.chain([quiet_seconds or PROGRESS_SECONDS],
                             itertools.repeat(PROGRESS_SECONDS))
    with log.open("w") as sink, subprocess.Popen(
            argv, cwd=cwd, stdin=subprocess.DEVNULL, stdout=sink,
            stderr=sink) as process:
        while process.returncode is None:
            try:
                process.wait(next(pauses))
            except subprocess.TimeoutExpired:
                say(f"{title}, {time.monotonic() - start:.0f} s: "
                    f"{tail(log, 1)[:70]}")
            except KeyboardInterrupt:
                process.terminate()
                raise
    if process.returncode:
        raise Failure(f"{tail(log)}\n{title} failed; see {log}")


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only one, among threads and checkouts, who changes path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another run to finish with {path} ...")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def as_root(argv: Argv) -> Argv:
    """A command that needs to own files as root, but no real privilege."""
    user = ["--map-auto", "--map-root-user"] if os.geteuid() else []
    return ["unshare", *user, "--mount", "--pid", "--mount-proc",
            "--kill-child", *argv]


def make_disk(title: str, tree: Path, image: Path, size: str, by_root: bool = False) -> None:
    """Pack a tree into a sparse image. Running guests keep the old one.

    by_root is for a tree that was made under as_root().
    """
    fresh = image.with_suffix(".new")
    fresh.unlink(missing_ok=True)
    pack: Argv = ["/sbin/mke2fs", "-q", "-t", "ext4", "-O",
                  "^has_journal,^metadata_csum,uninit_bg", "-d", tree, fresh, size]
    step(title, as_root(pack) if by_root else pack)
    fresh.replace(image)
