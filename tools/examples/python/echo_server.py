#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""echo_server.py ADDRESS[:PORT] PATH [ALLOWED-PREFIX]...

Offers a file or a DAX device, and echoes messages.
"""

import contextlib
import sys

import rflush


def echo(client: int, message: bytes) -> None:
    server.send(client, message)


with (rflush.Memory.map(sys.argv[2], 2 << 20) as memory,
      rflush.Server(memory, sys.argv[1], require_persistent=True, allow=sys.argv[3:],
                    on_message=echo) as server,
      contextlib.suppress(KeyboardInterrupt)):
    print(f"listening on port {server.port}", flush=True)
    server.run()
