# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rxe-vm's command line."""

import argparse
import os
import signal
from typing import NoReturn

from . import kernels, nodes, session
from .host import Failure, say
from .options import Options, parse_seconds

TIMED_OUT, FAILED = 124, 125
_DESCRIPTION = """Run a command in virtual machines that have RDMA devices, with this machine's
files and your environment. Changes under the working directory reach this machine, and all others
are thrown away. With no command, start a shell."""
_EPILOG = f"""The exit status is the command's; or {TIMED_OUT} after the time-out; or {FAILED} if
rxe-vm failed, or a guest's kernel warned or crashed."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Failure(f"{message}; see rxe-vm --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="rxe-vm", usage="rxe-vm [OPTION...] [-- COMMAND [ARGUMENT...]]",
                     description=_DESCRIPTION, epilog=_EPILOG, argument_default=argparse.SUPPRESS)
    option = parser.add_argument
    option("--nodes", type=int, default=1, metavar="COUNT",
           help="run the command on each of node0, node1, ..., with its number in $RXE_NODE")
    option("--kernel", help=f"{', '.join(kernels.SUITES)}, or a kernel's build directory "
           f"(default: {Options.kernel})")
    option("--driver", help="ours (the default), stock or none")
    option("--module-args", action="append", metavar="NAME=VALUE",
           help="the driver's parameters, such as disk_flush=1")
    option("--nvdimm", metavar="SIZE", help="give each node persistent memory, at $RXE_DAX")
    option("--disk", metavar="SIZE", help="give each node an empty disk, at $RXE_DISK")
    option("--cpus", type=int, metavar="COUNT", help=f"for each node (default: {Options.cpus})")
    option("--memory", metavar="SIZE", help=f"for each node (default: {Options.memory})")
    option("--timeout", type=parse_seconds, default=None, metavar="TIME",
           help="end the command after this long, such as 90 or 10m")
    option("--root", metavar="DIR", help="another root filesystem than this machine's")
    option("--share", action="append", metavar="DIR",
           help="let changes in this folder reach this machine too")
    option("--no-programs", dest="programs", action="store_false",
           help="in a checkout, do not build rdma_flush_server and the other programs")
    option("command", nargs=argparse.REMAINDER, default=[], help=argparse.SUPPRESS)
    return parser


def _run() -> int:
    given = vars(_parser().parse_args())
    count, timeout, command = given.pop("nodes"), given.pop("timeout"), given.pop("command")
    if command[:1] == ["--"]:
        del command[0]
    if command and not command[0]:
        raise Failure("the command's name is empty")
    if not command and count > 1:
        raise Failure("several nodes need a command: rxe-vm --nodes 2 -- COMMAND")
    options = Options(**given)
    shell = os.environ.get("SHELL", "")
    if not os.path.isfile(f"{options.root}/{shell}"):
        shell = "/bin/sh"
    with nodes.running(count, options) as guests:
        return session.run(guests, command or [shell], timeout, is_shell=not command)


def main() -> int:
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal must not break off the cleaning up.
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    try:
        return _run()
    except (Failure, OSError) as failure:
        say(f"rxe-vm: {failure}")
        return TIMED_OUT if isinstance(failure, session.TimedOut) else FAILED
    except KeyboardInterrupt:
        return 128 + received[0]
