# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One command, run in each of some guests as if it ran here."""

import queue
import threading
import time
from collections.abc import Sequence

from .guest import Guest, Process
from .host import Failure
from .streams import has_terminal


class TimedOut(Failure):
    pass


def _decisive_status(processes: Sequence[Process], timeout: float | None) -> int:
    """The status of the first to fail, or else of the first in the list."""
    ended: queue.SimpleQueue[Process | Failure] = queue.SimpleQueue()

    def watch(process: Process) -> None:
        try:
            ended.put(process.wait(None, check=False))
        except Failure as failure:
            ended.put(failure)

    for process in processes:
        threading.Thread(target=watch, args=[process], daemon=True).start()
    start = time.monotonic()
    while True:
        try:
            event = ended.get(timeout=timeout and max(0, start + timeout - time.monotonic()))
        except queue.Empty:
            raise TimedOut(f"`{processes[0].command}` did not end within {timeout:g} s") from None
        if isinstance(event, Failure):
            raise event
        if event.status or event is processes[0]:
            return event.status or 0


def run(guests: Sequence[Guest], words: Sequence[str], timeout: float | None = None,
        is_shell: bool = False) -> int:
    """The first guest gets the input. Its end, or any failure, ends the others."""
    first = guests[0].attach(words, has_terminal())
    others = [guest.attach(words, terminal=False) for guest in guests[1:]]
    for process in others:
        process.close_input()
    with first.reading_input(all_keys=is_shell):
        status = _decisive_status([first, *others], timeout)
    for process in (first, *others):
        process.kill()
    for guest in guests:
        guest.settle()
    return status
