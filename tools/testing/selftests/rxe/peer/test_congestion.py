# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Congestion marks and notifications, the parts of a READ, and netdevs that refuse or segment."""

import fcntl
import socket
import struct
import time
from contextlib import contextmanager
from dataclasses import replace

from kselftest.shell import run
from kselftest.waiting import DEADLINE, wait_until
from peer import datagram
from peer.case import PATIENT, PeerCase, plug_in, unplug
from peer.messages import ack, done, flush, ping, read, read_response, write
from peer.packet import NAK_ACCESS, NAK_SEQUENCE, Op, Packet
from peer.wire import NETDEV
from rig.device import Span
from rig.qp import MTU, Settings
from rig.system import is_batching

setUpModule, tearDownModule = plug_in, unplug

ECT, CE = 2, 3
WITH_ECN = replace(PATIENT, traffic_class=ECT)
CNP = Packet(Op.CNP, 0, payload=bytes(16))
PACKETS = 256
REMOTE = Span(0x1122334455667788, PACKETS * MTU, 0xa1b2c3d4)
_SIOCGSTAMP, _SO_RCVBUFFORCE = 0x8906, 33


class Marks(PeerCase):
    def test_a_marked_request_draws_a_cnp_and_is_carried_out(self):
        for version in 4, 6:
            with self.subTest(version=version):
                self.connect(WITH_ECN, version)
                with self.counting(np_ecn_marked_roce_packets=1, np_cnp_sent=1):
                    self.peer.traffic_class = ECT
                    self.expect_next_psn(0)
                    self.peer.traffic_class = CE
                    self.expect_next_psn(1)
                    self.expect(CNP)
                self.expect_silence()

    def test_so_does_a_marked_response(self):
        self.connect(WITH_ECN)
        self.qp.read(self.ram().span(0, 8), REMOTE.part(0, 8))
        self.expect(read(0, REMOTE.part(0, 8)))
        self.peer.traffic_class = CE
        self.peer.send(*read_response(0, bytes(8)))
        self.expect(CNP)
        self.assert_succeed(self.qp)

    def test_a_cnp_is_ignored_without_ecn(self):
        self.connect()
        with self.counting(rp_cnp_ignored=1, rp_cnp_handled=0, bad_packet=0):
            self.peer.send(CNP)
            self.expect_next_psn(0)

    def assert_slowed(self, start):
        """From the lowest rate, these packets take 0.1 s. A slow machine only adds to that."""
        capture = self.enterContext(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        capture.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 24)
        capture.bind((NETDEV, socket.ETH_P_ALL))
        capture.settimeout(DEADLINE)
        with self.assertRaises(FileNotFoundError):  # No packet has come, but now they get times.
            fcntl.ioctl(capture, _SIOCGSTAMP, bytes(16))
        with self.counting(rp_cnp_handled=1):
            notified = time.time()
            self.peer.send(CNP)
            start()
            for _ in range(PACKETS):
                while len(capture.recv(2 * MTU)) < MTU:
                    pass
        seconds, microseconds = struct.unpack("2q", fcntl.ioctl(capture, _SIOCGSTAMP, bytes(16)))
        self.assertGreater(seconds + microseconds / 1e6 - notified, 0.09)

    def test_a_cnp_slows_writes(self):
        self.connect(WITH_ECN)
        source = self.ram(REMOTE.length).whole
        self.assert_slowed(lambda: self.qp.write(source, REMOTE))

    def test_a_cnp_slows_read_responses(self):
        self.connect(WITH_ECN)
        source = self.ram(REMOTE.length).whole
        self.assert_slowed(lambda: self.peer.send(read(0, source)))


class ReadParts(PeerCase):
    def setUp(self):
        self.local = self.ram(REMOTE.length)
        self.data = self.random.randbytes(REMOTE.length)

    def answer(self, request):
        start = request.psn * MTU
        length = request.headers["reth"][2]
        self.assertEqual(request, read(request.psn, REMOTE.part(start, length)))
        self.peer.send(*read_response(request.psn, self.data[start:start + length]))

    def test_one_credit_asks_for_a_whole_window(self):
        self.connect(replace(PATIENT, credits=1))
        self.qp.read(self.local.whole, REMOTE)
        self.expect(read(0, REMOTE))

    def test_a_retry_asks_for_less_and_stays_within_the_first_requests(self):
        self.connect(Settings(timeout=18, credits=2))
        self.qp.read(self.local.whole, REMOTE)
        half = REMOTE.length // 2
        self.expect(read(0, REMOTE.part(0, half)), read(PACKETS // 2, REMOTE.part(half, half)))
        requests = [self.peer.receive(), self.peer.receive()]
        self.assertEqual(requests, [read(psn, REMOTE.part(psn * MTU, 2 * MTU)) for psn in (0, 2)])
        completions = []
        while not completions:
            for request in requests:
                last = request.psn + request.headers["reth"][2] // MTU - 1
                self.assertEqual(request.psn < PACKETS // 2, last < PACKETS // 2)
                self.answer(request)
            requests = list(filter(None, [self.peer.listen()]))
            completions = self.qp.poll()
        self.assertEqual(completions[0].status, 0)
        self.assertTrue(self.local.view == self.data)


class Netdev(PeerCase):
    @contextmanager
    def refusing(self):
        """Until the device has tried several times."""
        before = self.target.counters("send_err")
        run("tc", "qdisc", "replace", "dev", NETDEV, "root", "pfifo", "limit", "0")
        try:
            yield
            wait_until(lambda: (self.target.counters("send_err") - before).total() > 3, "refusals")
        finally:
            run("tc", "qdisc", "change", "dev", NETDEV, "root", "pfifo", "limit", "16384")

    def test_a_refused_answer_waits(self):
        region = self.ram()
        data = self.random.randbytes(3 * MTU)
        span = region.store(0, data)
        for request, answers in [(ping(0), [ack(0)]), (ping(1), [ack(0, NAK_SEQUENCE)]),
                                 (flush(0, span), [done(0)]),
                                 (read(0, span), read_response(0, data)),
                                 (flush(0, replace(span, rkey=0)), [ack(0, NAK_ACCESS)])]:
            with self.subTest(request=request):
                self.connect()
                with self.refusing():
                    self.peer.send(request)
                self.expect(*answers)

    def test_one_that_offers_to_segment_gets_whole_valid_packets(self):
        data = self.random.randbytes(40 * MTU)
        source, span = self.ram().store(0, data), REMOTE.part(0, len(data))
        for version in 4, 6:
            with self.subTest(version=version), self.wire.segmenting():
                self.connect(ip_version=version)
                self.qp.write(source, span)
                self.expect(*write(0, span, data))
                # Only packets that were batched have a UDP checksum.
                last = self.peer.heard[-1]
                self.assertEqual(any(last[datagram.ip_header_size(last):][6:8]), is_batching())
