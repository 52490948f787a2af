# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""In a guest: print records for a writer, without end. Their contents can be told in advance."""

import os
import sys
import time

# The records come fast for a while after each touch of this file, and then trickle. So the ring
# does not fill up, however long a busy machine takes to reach the next trim.
HURRY = "/run/hurry"
HURRY_SECONDS = 10


def content(tag: str, number: int) -> str:
    """From one packet's length to three's, so that a cut can fall inside a record."""
    word = f"{tag}-{number} "
    return word * ((2500 if number % 8 == 0 else 20 + number * 37 % 400) // len(word))


def main(tag: str, trickle_seconds: float) -> None:
    for number in range(1, sys.maxsize):
        try:
            os.write(1, f"{content(tag, number)}\n".encode())
        except BrokenPipeError:
            return
        if number % 2:
            is_hurried = time.time() < os.stat(HURRY).st_mtime + HURRY_SECONDS
            time.sleep(0.04 if is_hurried else trickle_seconds)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
