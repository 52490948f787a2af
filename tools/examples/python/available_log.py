#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""available_log.py ETCD NAME [REPLICA...]: a log that outlives its writers.

With replicas, it appends each line of input; a second such process stands by until the first is
gone. Without, it follows the log.
"""

import logging
import sys

import rflush

logging.basicConfig(level=logging.INFO)
etcd, name, *replicas = sys.argv[1:]
coordinator = rflush.etcd_coordinator(name, [etcd])

if replicas:
    with rflush.AvailableLog(coordinator, replicas) as log:
        for line in sys.stdin.buffer:
            print("durable", log.append(line.rstrip(b"\n")), flush=True)
else:
    with rflush.LogFollower(coordinator) as follower:
        follower.wait(0)  # until the log exists
        wanted = follower.first
        while follower.wait(wanted):
            for record in follower.read(wanted):
                print(f"{record.sequence}: {record.data.decode()}", flush=True)
                wanted += 1
