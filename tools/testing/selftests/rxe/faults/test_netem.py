# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Steady loss, duplication and reordering."""

import struct

from faults.netem import netem
from kselftest import machine
from rig.case import Case
from rig.mapping import KIB
from rig.qp import PERSISTENT, Settings
from rig.system import PARAMETERS, setting

SLOT = 16 * KIB
IN_FLIGHT = 4


class BadNetwork(Case):
    def setUp(self):
        machine.need_scratch()
        if self.target.name == self.initiator.name:
            self.skipTest("needs two devices")
        self.enterContext(netem("loss 5% duplicate 5% delay 1ms reorder 5%",
                                self.target, self.initiator))

    def exchange(self, rounds):
        requester, responder = self.pair(Settings(timeout=14))
        remote = self.durable()
        counter = remote.store(0, bytes(8))
        local = self.ram(1024 * KIB, device=self.initiator)
        before = self.initiator.counters("retransmits")
        for done in range(0, rounds * IN_FLIGHT, IN_FLIGHT):
            records = {
                (2 * i + 1) * SLOT:
                self.random.randbytes(self.random.randint(1, SLOT))
                for i in range(IN_FLIGHT)}
            for i, (at, data) in enumerate(records.items()):
                source, span = local.store(at, data), remote.span(at, len(data))
                responder.receive(span.part(SLOT, SLOT))
                with requester.batch():
                    requester.write(source, span)
                    requester.flush(span, PERSISTENT)
                    requester.atomic_write(remote.span(8, 8),
                                           struct.pack("Q", done + i))
                    requester.fetch_add(local.span(8 * i, 8), counter, 1)
                    requester.send(source)
                    requester.read(source.part(SLOT, len(data)), span)
            self.assert_succeed(requester, 6 * IN_FLIGHT)
            self.assertEqual(
                [wc.byte_len for wc in responder.completions(IN_FLIGHT)],
                [len(data) for data in records.values()])
            for i, (at, data) in enumerate(records.items()):
                self.assertEqual(local.load(8 * i, 8),
                                 struct.pack("Q", done + i))
                self.assertEqual(local.load(at + SLOT, len(data)), data)
                self.assertEqual(remote.load(at, len(data)), data)
                self.assertEqual(remote.load(at + SLOT, len(data)), data)
            self.assertEqual(struct.unpack("2Q", remote.load(0, 16)),
                             (done + IN_FLIGHT, done + IN_FLIGHT - 1))
        self.assertTrue(self.initiator.counters("retransmits") - before)

    def test_data_is_intact_and_each_atomic_runs_once(self):
        self.exchange(rounds=12)

    def test_the_same_holds_without_batching(self):
        with setting(PARAMETERS / "batching", "N"):
            self.exchange(rounds=12)

    def test_the_same_holds_for_long(self):
        machine.need_slow()
        self.exchange(rounds=300)
