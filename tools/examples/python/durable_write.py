#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""durable_write.py SERVER: a write that survives a power cut."""

import sys

import rflush

with rflush.Connection(sys.argv[1]) as server:
    server.durable_write(0, b"hello, persistent world")
    print(f"durable, by the {server.require().name.lower()} method")
