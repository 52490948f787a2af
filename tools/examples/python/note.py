#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Keep a note on a server, for test_note.py to try under power cuts.

A word at offset 0 holds the note's length, so a cut must never leave the word without the text.
"""

import argparse
import time

import rflush

TEXT_OFFSET = 64


def save(server: rflush.Connection, text: bytes, forget_flush: bool = False) -> None:
    server.write(TEXT_OFFSET, text)
    if not forget_flush:
        server.flush(TEXT_OFFSET, len(text))
    server.atomic_write(0, len(text))
    server.flush(0, 8)


def load(memory: rflush.Memory) -> bytes:
    with memoryview(memory) as region:
        return bytes(region[TEXT_OFFSET:][:int.from_bytes(region[:8], "little")])


def connect(address: str) -> rflush.Connection:
    """The server may still be starting."""
    while True:
        try:
            return rflush.Connection(address)
        except rflush.RefusedError:
            time.sleep(0.05)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server")
    parser.add_argument("text")
    parser.add_argument("--forget-flush", action="store_true", help="plant a bug")
    arguments = parser.parse_args()
    save(connect(arguments.server), arguments.text.encode(), arguments.forget_flush)
    print("saved")
