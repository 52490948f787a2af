# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Waiting for a condition, in the selftests, the scenarios and the benchmarks."""

import os
import time
from collections.abc import Callable

# The kernel of `make test-debug`, whose checkers make it many times slower.
IS_DEBUG_KERNEL = os.path.exists("/sys/kernel/debug/kmemleak")
# In seconds. Only a fault can use it up.
DEADLINE = 900.0 if IS_DEBUG_KERNEL else 90.0


class Timeout(AssertionError):
    pass


def may_sleep() -> bool:
    """A test at real-time priority is starving the driver's workers, and sleep would end that."""
    return os.sched_getscheduler(0) != os.SCHED_FIFO


def wait_until(condition: Callable[[], object], what: str = "a condition",
               seconds: float = DEADLINE, pause: float | None = None) -> None:
    """Polls closely enough for single packets at first, and less often as the wait grows.

    For a costly condition, `pause` sets the time between two checks.
    """
    start = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - start) > seconds:
            raise Timeout(f"waited {seconds:g} s in vain for {what}")
        if may_sleep():
            time.sleep(pause or min(0.001 + waited / 20, 0.05))
