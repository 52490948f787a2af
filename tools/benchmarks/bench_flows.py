# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""In a guest: time 32 MiB from rxe0 to rxe1, all posted at once to new QPs. Prints JSON."""

import argparse
import json
import socket
import threading
import time

TOTAL = 32 << 20


class TcpFlow:
    def __init__(self) -> None:
        self.bytes = 0
        listener = socket.create_server(("192.0.2.2", 0))
        self._sender = socket.create_connection(listener.getsockname(), None, ("192.0.2.1", 0))
        self._receiver, _ = listener.accept()
        for work in self._send, self._receive:
            threading.Thread(target=work, daemon=True).start()

    def _send(self) -> None:
        while True:
            self._sender.sendall(bytes(1 << 20))

    def _receive(self) -> None:
        while True:
            self.bytes += len(self._receiver.recv(1 << 16, socket.MSG_WAITALL))


def main() -> None:
    # Only a guest has these, and pytest imports this file on the host.
    from rig.device import Access, Device, Region
    from rig.mapping import Mapping, Piece
    from rig.qp import Qp, Settings, join

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operation", choices=("write", "read"))
    parser.add_argument("--qps", type=int, default=1)
    parser.add_argument("--size", type=int, default=64 << 10)
    parser.add_argument("--credits", type=int, default=16)
    parser.add_argument("--tcp", action="store_true", help="beside a TCP flow")
    given = parser.parse_args()

    devices = [Device(name) for name in ("rxe0", "rxe1")][::1 if given.operation == "write" else -1]
    here, there = (Region(device, Mapping([Piece(given.size)]), Access.VOLATILE)
                   for device in devices)
    count = TOTAL // given.size // given.qps
    pairs = [(Qp(devices[0], count), Qp(devices[1])) for _ in range(given.qps)]
    for pair in pairs:
        join(*pair, Settings(timeout=14, credits=given.credits))
    tcp = TcpFlow() if given.tcp else None
    time.sleep(0.5 * given.tcp)
    statuses: dict[Qp, list[int]] = {qp: [] for qp, _ in pairs}
    took: dict[Qp, float] = {}

    retries = devices[0].counters("completer_retry_err").total()
    start, tcp_before = time.monotonic(), tcp.bytes if tcp else 0
    for qp in statuses:
        with qp.batch():
            for _ in range(count):
                getattr(qp, given.operation)(here.whole, there.whole)
    while waiting := statuses.keys() - took.keys():
        time.sleep(0.005)
        for qp in waiting:
            statuses[qp] += [wc.status for wc in qp.poll(count)]
            if len(statuses[qp]) == count:
                took[qp] = time.monotonic() - start
    per_byte = 8e-6 / max(took.values())
    print(json.dumps({
        "mbit": per_byte * given.size * sum(found.count(0) for found in statuses.values()),
        "tcp_mbit": per_byte * (tcp.bytes - tcp_before if tcp else 0),
        "dead": sum(map(any, statuses.values())),
        "evenness": min(took.values()) / max(took.values()),
        "retries": devices[0].counters("completer_retry_err").total() - retries}))


if __name__ == "__main__":
    main()
