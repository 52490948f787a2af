# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The kernel's warnings since the last look."""

import os
import re
import syslog
from collections.abc import Iterator

# What a slow or emulated CPU provokes, and what loading any external module does.
UNRELATED = [r"^hrtimer: interrupt took", r"^clocksource:", r"^tsc:", r"^TSC found unstable",
             r"^sched: ", r"^workqueue: .* hogged CPU", r"out-of-tree module taints kernel",
             # Many mounts in a row use up the allowance for their ordinary messages.
             r"^(set_capacity_and_notify|_?btrfs_printk|EXT4-fs.*): \d+ callbacks suppressed"]
LONGEST_RECORD = 8192


class KernelLog:
    def __init__(self) -> None:
        try:
            self._fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
            os.lseek(self._fd, 0, os.SEEK_END)
            self.readable = True
        except OSError:
            self.readable = False

    def warnings(self, expected: list[str]) -> list[str]:
        """The new messages of level warning or worse that match none of the expressions."""
        return [text for priority, text in self._records() if priority <= syslog.LOG_WARNING
                and not any(re.search(pattern, text) for pattern in UNRELATED + expected)]

    def _records(self) -> Iterator[tuple[int, str]]:
        while self.readable:
            try:
                record = os.read(self._fd, LONGEST_RECORD).decode(errors="replace")
            except BlockingIOError:
                return
            except BrokenPipeError:
                yield syslog.LOG_WARNING, "the kernel log overflowed"
                continue
            header, _, text = record.partition(";")
            yield int(header.split(",")[0]), text.partition("\n")[0]
