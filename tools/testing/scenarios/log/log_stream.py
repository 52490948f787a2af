# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An endless stream of log records whose contents can be told in advance."""

import re
from collections.abc import Sequence

from harness.guest import Guest, Process

# Lengths from one packet's to three's, so that a cut can fall inside a record.
_AWK = """BEGIN { for (n = 1; ; n++) {
    word = tag "-" n " "
    for (count = n % 16 ? n * 37 % 23 + 1 : 250; count; count--) printf "%s", word
    print ""
} }"""


def lines(tag: str, count: int) -> list[str]:
    return [f"{tag}-{n} " * (n * 37 % 23 + 1 if n % 16 else 250) for n in range(1, count + 1)]


def client(replicas: Sequence[Guest]) -> str:
    return " ".join(["rdma_flush_client", *(f"-s {one.address}" for one in replicas)])


def append(writer: Guest, replicas: Sequence[Guest], tag: str, batch: int) -> Process:
    return writer.spawn(f"awk -v tag={tag} '{_AWK}' 2>/dev/null | "
                        f"{client(replicas)} append --batch {batch}")


def acknowledged(process: Process) -> int:
    return max(map(int, re.findall(r"^acknowledged (\d+)\n", process.output, re.M)), default=0)


def read(reader: Guest, replica: Guest) -> list[str]:
    return reader.run(f"{client([replica])} read >/tmp/records && cat /tmp/records"
                      ).output.splitlines()
