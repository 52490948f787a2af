# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Another reader of the link shares each batch with the driver, and lets go at any moment."""

import os
import socket
import sys

from kselftest import machine, shell
from rig.case import Case
from rig.mapping import KIB

SIZE = 256 * KIB
READER = f"""
import os, socket, sys
os.sched_setaffinity(0, [int(sys.argv[2])])
tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
tap.bind((sys.argv[1], {socket.ETH_P_ALL}))
print("reading", flush=True)
while True:
    tap.recv(1)
"""


class BesideAPacketSocket(Case):
    def test_data_is_intact(self):
        machine.need_scratch()
        first, *others = sorted(os.sched_getaffinity(0))
        if not others:
            self.skipTest("needs two CPUs")
        requester, _ = self.pair()
        remote, local = self.ram(SIZE), self.ram(2 * SIZE, device=self.initiator)
        reader = self.enterContext(shell.background(
            sys.executable, "-c", READER, machine.netdev(self.target.name), others[0]))
        reader.wait_until(lambda: "reading" in reader.output(), "the socket to open")
        self.addCleanup(os.sched_setaffinity, 0, [first, *others])
        os.sched_setaffinity(0, [first])
        for _ in range(40):
            data = self.random.randbytes(SIZE)
            requester.write(local.store(0, data), remote.whole)
            requester.read(local.span(SIZE, SIZE), remote.whole)
            self.assert_succeed(requester, 2)
            self.assertTrue(remote.view == data, "the WRITE left other bytes")
            self.assertTrue(local.load(SIZE, SIZE) == data, "the READ brought other bytes")
