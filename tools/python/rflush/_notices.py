# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the threads of a coordinated log have to say, on its way to the logger "rflush"."""

import logging
import os
import threading


def open_pipe(log_name: str) -> int:
    """A descriptor that never blocks. Each line that is written to it is logged."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def forward() -> None:
        with open(reader, errors="replace") as lines:
            for line in lines:
                logging.getLogger("rflush").info("%s: %s", log_name, line.rstrip("\n"))

    threading.Thread(target=forward, name="rflush-notices", daemon=True).start()
    return writer
