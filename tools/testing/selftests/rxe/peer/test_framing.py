# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""ICRC, P_Key, addresses and lengths."""

import struct
from dataclasses import replace

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP

from peer import datagram
from peer.case import PeerCase, plug_in, unplug
from peer.messages import (ack, atomic_write, done, fetch_add, flush, ping,
                           read, read_response, write)
from peer.packet import NAK_INVALID, Op, Packet
from peer.endpoint import Peer
from rig.qp import MTU

setUpModule, tearDownModule = plug_in, unplug

FOREIGN_PKEYS = 0x0000, 0x8000, 0x8001, 0xfffe, 0xff7f
LIMITED_MEMBER = 0x7fff


class Framing(PeerCase):
    def setUp(self):
        self.region = self.ram()
        self.word = self.region.span(0, 8)
        self.update = atomic_write(0, self.word, b"unwanted")
        self.connect()

    def assert_ignored(self):
        self.expect_next_psn(0)
        self.assertEqual(self.region.load(0, 8), bytes(8))

    def converse(self):
        """Make the device send every shape of packet, some in batches."""
        data = self.random.randbytes(5 * MTU + 1)
        span = self.region.store(8, data)
        self.peer.send(flush(0, span), read(1, span),
                       fetch_add(7, self.word, 1), ping(8))
        self.expect(done(0), *read_response(1, data))
        with self.qp.batch():
            self.qp.write(span, span)
            self.qp.send(span)
            self.qp.atomic_write(self.word, bytes(8))
            self.qp.flush(span)
        while self.peer.receive().opcode != Op.FLUSH:
            pass

    def test_scapy_computes_the_same_icrc(self):
        self.converse()
        ours = self.peer.wrap(self.peer.encode(self.update))
        for data in *self.peer.heard, ours:
            packet = IP(data)
            packet[BTH].icrc = None
            self.assertEqual(bytes(packet), data[:-4] + datagram.icrc(data[:-4]))

    def test_a_flush_may_have_the_standard_icrc_or_stocks(self):
        for psn, self.peer.like_stock in enumerate([False, True, False]):
            self.peer.send(flush(psn, self.word))
            self.expect(done(psn))

    def test_ipv6_carries_the_same_packets(self):
        self.connect(ip_version=6)
        self.converse()
        self.assertEqual(set(map(datagram.version, self.peer.heard)), {6})

    def test_a_bad_icrc_is_dropped_and_counted(self):
        good = self.peer.wrap(self.peer.encode(self.update))
        # The UDP source port, the PSN, the payload, and the ICRC itself.
        offsets = [21, 39, *range(len(good) - 12, len(good))]
        with self.counting(bad_icrc=len(offsets)):
            for offset in offsets:
                bad = bytearray(good)
                bad[offset] ^= 1
                self.wire.send(bytes(bad))
            self.assert_ignored()

    def test_the_icrc_covers_the_ip_id_but_not_what_routers_change(self):
        def build(psn, **fields):
            return datagram.wrap(self.peer.encode(ping(psn)), self.peer.gid,
                                 self.peer.device_gid, **fields)

        self.wire.send(build(5, ident=1)[:-4] + build(5, ident=2)[-4:])
        self.wire.send(build(0, traffic_class=0xba)[:-4] + build(0)[-4:])
        self.expect(ack(0))
        self.wire.send(build(1, ident=0xbeef))
        self.expect(ack(1))

    def test_a_foreign_pkey_is_dropped_and_counted(self):
        with self.counting(bad_pkey=len(FOREIGN_PKEYS)):
            self.peer.send(*(replace(self.update, pkey=pkey)
                             for pkey in FOREIGN_PKEYS))
            self.assert_ignored()

    def test_a_limited_member_is_served(self):
        self.peer.send(replace(self.update, pkey=LIMITED_MEMBER))
        self.expect(done(0))

    def test_a_response_with_a_foreign_pkey_completes_nothing(self):
        self.qp.flush(self.word)
        self.expect(flush(0, self.word))
        self.peer.send(replace(done(0), pkey=0x8001))
        self.assert_ignored()
        self.assertEqual(self.qp.poll(), [])

    def test_qp1_checks_the_pkey_too(self):
        def get(transaction, pkey):
            # The core answers a Get of a class that nobody serves.
            mad = struct.pack(">4B4xQ240x", 1, 0x0f, 1, 1, transaction)
            return Packet(Op.UD_SEND_ONLY, 0, {"deth": (0x80010000, 1)}, mad,
                          pkey)

        gsi = Peer(self.wire, number=1, device_qp=1)
        with self.counting(bad_pkey=len(FOREIGN_PKEYS)):
            gsi.send(*(get(1, pkey) for pkey in FOREIGN_PKEYS),
                     get(2, LIMITED_MEMBER), get(3, 0xffff))
            answers = [gsi.receive(), gsi.receive()]
        self.assertEqual([answer.payload[15] for answer in answers], [2, 3])
        self.assertEqual(answers[0].headers, {"deth": (0x80010000, 1)})

    def test_a_stranger_cannot_use_the_connection(self):
        self.wire.send(datagram.wrap(self.peer.encode(self.update),
                                     self.peer.gid + 1, self.peer.device_gid))
        self.assert_ignored()

    def test_another_transport_version_is_dropped(self):
        self.peer.send(replace(self.update, version=1))
        self.assert_ignored()

    def test_truncated_headers_are_dropped_and_counted(self):
        cut = [whole[:length] for whole in map(self.peer.encode, (
            flush(0, self.word), read(0, self.word), ping(0), done(0),
            fetch_add(0, self.word, 1))) for length in range(len(whole))]
        with self.counting(bad_packet=len(cut)):
            self.peer.send_raw(cut)
            self.assert_ignored()

    def test_padding_longer_than_the_payload_is_dropped(self):
        data = bytearray(self.peer.encode(ping(5)))
        data[1] |= 0x30
        self.peer.send_raw([bytes(data)])
        self.assert_ignored()

    def test_inconsistent_lengths_are_never_acknowledged(self):
        def only(claimed, actual):
            return write(0, self.region.span(0, claimed), b"x" * actual)

        first, middle, last = only(3 * MTU, 3 * MTU)
        for name, (claimed, packets) in {
                "payload above the RETH": (8, only(8, 12)),
                "payload below the RETH": (12, only(12, 8)),
                "payload with an empty RETH": (0, only(0, 8)),
                "payload above the MTU": (0, [replace(
                    only(MTU + 4, 4)[0], payload=b"x" * (MTU + 4))]),
                "more packets than the RETH": (
                    MTU + 4, only(MTU + 4, 3 * MTU)),
                "fewer packets than the RETH": (
                    3 * MTU, only(3 * MTU, 2 * MTU)),
                "short FIRST": (3 * MTU, [replace(first, payload=b"xxxx"),
                                          middle, last]),
                "short MIDDLE": (3 * MTU, [
                    first, replace(middle, payload=b"xxxx"), last]),
                "MIDDLE without FIRST": (0, [replace(middle, psn=0)]),
                "FLUSH inside a WRITE": (MTU, [first, flush(1, self.word)]),
                "FLUSH with a payload": (0, [
                    replace(flush(0, self.word), payload=b"xxxx")]),
                "short ATOMIC WRITE": (0, [
                    replace(self.update, payload=b"xxxx")]),
                "long ATOMIC WRITE": (0, [
                    replace(self.update, payload=b"x" * 16)]),
                "ATOMIC WRITE with a wrong RETH": (0, [
                    atomic_write(0, self.word.part(0, 4), b"x" * 8)]),
                "reserved opcode": (0, [replace(self.update, opcode=0x1f)]),
        }.items():
            with self.subTest(name):
                self.connect()
                self.region.store(0, bytes(4 * MTU))
                self.peer.send(*packets[:-1],
                               replace(packets[-1], ack_request=True))
                while answer := self.peer.listen():
                    if answer.psn == packets[-1].psn:
                        self.assertEqual(answer.syndrome, NAK_INVALID)
                self.assertFalse(any(self.region.load(claimed, MTU)))
