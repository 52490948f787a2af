# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Nobody can flood the kernel log."""

import os
from contextlib import contextmanager, suppress
from dataclasses import replace

from pyverbs.cq import CQ
from pyverbs.pyverbs_error import PyverbsRDMAError

from peer.case import PeerCase, plug_in, unplug
from peer.messages import ack, done, flush, ping
from peer.packet import NAK_ACCESS, NAK_INVALID
from rig.device import Access, Region, Span
from rig.qp import Qp, Status

setUpModule, tearDownModule = plug_in, unplug

REPEATS = 30


class Log(PeerCase):
    @contextmanager
    def quiet(self):
        """At any level; a rate-limited message gets ten lines."""
        fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, fd)
        os.lseek(fd, 0, os.SEEK_END)
        yield
        records = []
        with suppress(BlockingIOError):
            while True:
                records.append(os.read(fd, 8192))
        self.assertLess(len(records), REPEATS // 2, records[:3])

    def test_by_sending_nonsense(self):
        self.connect()
        valid = self.peer.encode(flush(5, Span(0, 8, 0)))
        with self.quiet():
            for opcode in range(256):
                self.peer.send_raw(bytes([opcode]) + valid[1:12] + self.random.randbytes(length)
                                   for length in (0, 4, 20, 28, 1040))
            for _ in range(REPEATS):
                self.wire.send(self.peer.wrap(valid)[:-4] + bytes(4))
                self.peer.send(replace(ping(0), pkey=1), done(3), ack(0, NAK_INVALID))
                self.peer.send_raw([valid[:5] + self.random.randbytes(3) + valid[8:]])
            self.connect()
            self.expect_next_psn(0)

    def test_by_being_refused(self):
        with self.quiet():
            for _ in range(REPEATS):
                self.connect(depth=1)
                self.peer.send(flush(0, Span(0, 8, 0)))
                self.expect(ack(0, NAK_ACCESS))

    def test_by_misusing_verbs(self):
        region = self.ram()
        with self.quiet():
            for _ in range(REPEATS):
                for misuse in (lambda: Region(self.target, region.mapping, Access.DURABLE),
                               lambda: Region(self.target, region.mapping, Access.VOLATILE,
                                              length=1 << 50),
                               lambda: CQ(self.target.context, 1 << 30),
                               lambda: Qp(self.target, depth=1 << 24)):
                    self.assertRaises(PyverbsRDMAError, misuse)
                self.connect(depth=1)
                self.qp.write(replace(region.whole, lkey=0), region.whole)
                self.assertEqual(self.qp.statuses(), [Status.LOC_PROT_ERR])
