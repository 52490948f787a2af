#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""replicated_log.py REPLICA...: replay a log, then append each line of input.

It outlives all replicas but one.
"""

import sys

import rflush


def sync_with_survivors(log: rflush.Log) -> int:
    while True:
        try:
            return log.sync()
        except rflush.ReplicaError as problem:
            # A real system records the new set first, wherever it records who the writer is.
            print(problem, file=sys.stderr)
            log.drop(problem.replica)


with rflush.Log(sys.argv[1:]) as log:
    for record in log.read():
        print(f"replayed {record.sequence}: {record.data.decode()}")
    for line in sys.stdin.buffer:
        log.stage(line.rstrip(b"\n"))
        print(f"durable {sync_with_survivors(log)}", flush=True)
