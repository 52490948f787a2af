# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Every single mishap that can befall WRITE, FLUSH, ATOMIC WRITE, FLUSH."""

from itertools import combinations

from kselftest import machine
from kselftest.waiting import wait_until
from peer import datagram
from peer.case import PeerCase, plug_in, unplug
from peer.packet import PSN_MODULUS, Op, decode
from peer.wire import ADDRESSES
from rig.device import gid_of
from rig.qp import MTU, PERSISTENT, Qp, Settings, Status

setUpModule, tearDownModule = plug_in, unplug

NEAR, FAR = map(gid_of, ADDRESSES[4][:2])
SETTINGS = Settings(psn=PSN_MODULUS - 4, timeout=16)
RECORD = 2 * MTU + 100
# By their place among the four requests: the PSNs of those that only their
# own response may complete.
ANSWERED = {1: PSN_MODULUS - 1, 2: 0, 3: 1}


class Commit(PeerCase):
    """Both QPs send to the peer's address; the test is the network.

    A fault maps a packet to the delays of its copies, counted in packets.
    A copy that is still held when the commit is over arrives then.
    """

    def setUp(self):
        self.region = self.durable()
        self.local = self.ram()

    def deliver(self, transport):
        packet = decode(transport)
        if packet.opcode == Op.RESPONSE_ONLY:
            self.answered.add(packet.psn)
        self.wire.send(datagram.wrap(transport, FAR, NEAR, like_stock=True))

    def relay(self, faults):
        data = self.wire.receive(0)
        if not data:
            return False
        transport = datagram.unwrap(data)
        packet = decode(transport)
        name = packet.opcode, packet.psn
        self.seen.append(name)
        now = len(self.seen)
        self.held += [(now + delay, transport)
                      for delay in faults.pop(name, [0])]
        for due, transport in reversed(self.held):
            if due == now:
                self.deliver(transport)
        return True

    def check_progress(self, requester, data):
        for wc in requester.poll():
            self.assertEqual(Status(wc.status), Status.SUCCESS)
            if self.completed in ANSWERED:
                self.assertIn(ANSWERED[self.completed], self.answered)
            self.completed += 1
        if self.region.load(0, 8) == b"complete":
            self.assertEqual(self.region.load(8, RECORD), data)

    def commit(self, faults):
        self.seen, self.held, self.answered = [], [], set()
        self.completed = 0
        requester, responder = (self.own(Qp(self.target)) for _ in range(2))
        requester.connect(NEAR, FAR, responder.number, SETTINGS)
        responder.connect(NEAR, FAR, requester.number, SETTINGS)
        data = self.random.randbytes(RECORD)
        word = self.region.store(0, bytes(8))
        record = self.region.store(8, bytes(RECORD))
        with requester.batch():
            requester.write(self.local.store(0, data), record)
            requester.flush(record, PERSISTENT)
            requester.atomic_write(word, b"complete")
            requester.flush(word, PERSISTENT)

        def finished():
            while self.relay(faults):
                self.check_progress(requester, data)
            self.check_progress(requester, data)
            return self.completed == 4

        wait_until(finished, "the commit")
        self.assertEqual(self.region.load(0, 8 + RECORD), b"complete" + data)

        self.region.store(0, bytes(8 + RECORD))
        for due, transport in self.held:
            if due > len(self.seen):
                self.deliver(transport)
        self.held = []
        requester.flush(word)
        self.completed = 3
        wait_until(finished, "a further FLUSH")
        self.assertFalse(any(self.region.load(0, 8 + RECORD)))
        requester.close()
        responder.close()
        self.wire.drain()

    def packets(self):
        self.commit({})
        packets = [(opcode, psn) for opcode, psn in self.seen if psn != 2]
        self.assertGreaterEqual(len(packets), 9)
        return packets

    def survive(self, plans):
        with self.counting(flush_persistent=2 * len(plans),
                           flush_bytes=(8 + RECORD) * len(plans)):
            for faults in plans:
                with self.subTest(faults=str(faults)):
                    self.commit(faults)

    def each_packet(self, *fates):
        self.survive([{packet: fate} for packet in self.packets()
                      for fate in fates])

    def test_any_packet_may_be_dropped(self):
        self.each_packet([])

    def test_any_packet_may_be_duplicated(self):
        self.each_packet([0, 0], [0, 2], [0, 1000])

    def test_any_packet_may_be_delayed(self):
        self.each_packet([1], [3], [1000])

    def test_any_two_packets_may_be_dropped(self):
        machine.need_slow()
        self.survive([{first: [], second: []} for first, second
                      in combinations(self.packets(), 2)])
