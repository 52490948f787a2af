# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the device sends, and what it makes of each answer."""

import time
from dataclasses import replace

import pyverbs.enums as e

from kselftest.waiting import wait_until
from peer.case import PATIENT, PeerCase, plug_in, unplug
from peer.messages import (ack, atomic_ack, atomic_write, compare_swap, done,
                           fetch_add, flush, read, read_response, send, write)
from peer.packet import (NAK_ACCESS, NAK_INVALID, NAK_OPERATION, NAK_SEQUENCE,
                         PSN_MODULUS, RNR_NAK)
from rig.device import Span
from rig.qp import (GLOBAL, MTU, PERSISTENT, RANGE, WHOLE_REGION, Settings,
                    Status)

setUpModule, tearDownModule = plug_in, unplug

REMOTE = Span(0x1122334455667788, 0x01020304, 0xa1b2c3d4)
WORD = REMOTE.part(0, 8)
HASTY = Settings(timeout=10, retries=2)


class RequesterCase(PeerCase):
    def setUp(self):
        self.local = self.ram()
        self.connect()

    def post_flush(self):
        self.qp.flush(REMOTE, PERSISTENT)
        self.expect(flush(0, REMOTE, PERSISTENT))


class Requester(RequesterCase):
    def test_a_flush_is_bth_feth_reth(self):
        self.qp.flush(REMOTE, PERSISTENT, WHOLE_REGION)
        self.peer.receive()
        self.assertEqual(
            self.peer.heard[0][40:-4].hex(" ", 4),
            "00000012 11223344 55667788 a1b2c3d4 01020304")

    def test_each_placement_and_level_reaches_the_feth(self):
        requests = [(placement, level) for level in (RANGE, WHOLE_REGION)
                    for placement in (GLOBAL, PERSISTENT, 3)]
        for psn, (placement, level) in enumerate(requests):
            self.qp.flush(REMOTE, placement, level)
            self.expect(flush(psn, REMOTE, placement, level))
            self.peer.send(done(psn))
            (wc,) = self.qp.completions(1)
            self.assertEqual((wc.status, wc.opcode), (0, e.IBV_WC_FLUSH))

    def test_a_bad_placement_or_level_never_succeeds(self):
        for placement, level in [(0, 0), (4, 0), (0x11, 0), (1, 2), (1, 4)]:
            with self.subTest(placement=placement, level=level):
                self.connect()
                self.qp.flush(REMOTE, placement, level)
                self.assertIsNone(self.peer.listen())
                self.assertNotEqual(self.qp.statuses(), [Status.SUCCESS])

    def test_a_commit_is_one_round_trip_wherever_the_psn_wraps(self):
        data = self.random.randbytes(2 * MTU + 3)
        span = REMOTE.part(8, len(data))
        for before_wrap in range(1, 8):
            with self.subTest(before_wrap=before_wrap):
                self.connect(replace(PATIENT, psn=PSN_MODULUS - before_wrap))
                with self.qp.batch():
                    self.qp.write(self.local.store(0, data), span)
                    self.qp.flush(span)
                    self.qp.atomic_write(WORD, b"in order")
                    self.qp.flush(WORD)
                self.expect(*write(0, span, data), flush(3, span),
                            atomic_write(4, WORD, b"in order"), flush(5, WORD))
                self.peer.send(done(3), done(4), done(5))
                self.assert_succeed(self.qp, 4)

    def test_a_flush_takes_a_credit_like_read_and_atomics(self):
        self.connect(replace(PATIENT, credits=2))
        with self.qp.batch():
            self.qp.flush(WORD)
            self.qp.read(self.local.span(0, 8), WORD)
            self.qp.flush(WORD)
            self.qp.fetch_add(self.local.span(8, 8), WORD, 1)
        self.expect(flush(0, WORD), read(1, WORD))
        self.expect_silence()
        self.peer.send(done(0))
        self.expect(flush(2, WORD))
        self.expect_silence()
        self.peer.send(*read_response(1, bytes(8)))
        self.expect(fetch_add(3, WORD, 1))

    def test_a_flush_without_credits_does_not_hang(self):
        self.connect(replace(PATIENT, credits=0))
        self.qp.flush(WORD)
        wait_until(lambda: self.peer.listen() or self.qp.is_broken(), "a FLUSH or an error")
        self.peer.send(ack(0, NAK_INVALID))
        self.assertNotEqual(self.qp.statuses(), [Status.SUCCESS])

    def test_only_its_own_response_completes_a_flush(self):
        for answer in (ack(0), ack(1), done(1), ack(2, NAK_SEQUENCE),
                       atomic_ack(0, 0), done(-1), done(2),
                       read_response(0, b"data")[0],
                       read_response(0, bytes(2 * MTU))[0]):
            with self.subTest(answer=answer):
                self.connect()
                self.post_flush()
                self.qp.atomic_write(WORD, bytes(8))
                self.peer.receive()
                self.peer.send(answer)
                self.peer.listen()
                self.assertNotIn(Status.SUCCESS,
                                 [wc.status for wc in self.qp.poll()])

    def test_an_ack_past_a_flush_makes_it_go_again_unchanged(self):
        self.post_flush()
        self.qp.write(self.local.span(0, 8), WORD)
        self.expect(*write(1, WORD, bytes(8)))
        self.peer.send(ack(1))
        self.expect(flush(0, REMOTE, PERSISTENT))
        self.peer.send(done(0), ack(1))
        self.assert_succeed(self.qp, 2)

    def test_a_sequence_nak_repeats_from_that_psn(self):
        data = self.random.randbytes(3 * MTU)
        span = REMOTE.part(0, len(data))
        packets = [*write(0, span, data), flush(3, span)]
        self.qp.write(self.local.store(0, data), span)
        self.qp.flush(span)
        self.expect(*packets)
        self.peer.send(ack(1, NAK_SEQUENCE))
        self.expect(*packets[1:])
        self.peer.send(done(3))
        self.assert_succeed(self.qp, 2)

    def test_the_first_packet_after_a_time_out_asks_for_an_ack(self):
        self.connect(Settings(timeout=16))
        data = self.random.randbytes(3 * MTU)
        span = REMOTE.part(0, len(data))
        self.qp.write(self.local.store(0, data), span)
        for asking in [False, False, True], [True, False, True]:
            packets = self.expect(*write(0, span, data))
            self.assertEqual([packet.ack_request for packet in packets], asking)
        self.peer.send(ack(2))
        self.assert_succeed(self.qp)

    def test_the_usual_time_out_outlasts_a_peer_that_resolves_an_address(self):
        self.connect(Settings(timeout=14, retries=7))
        start = time.monotonic()
        self.qp.write(self.local.span(0, 8), WORD)
        self.assertEqual(self.qp.statuses(), [Status.RETRY_EXC_ERR])
        # The last try is followed by a whole time-out, at four times 67 ms.
        self.assertGreater(time.monotonic() - start, 1.5 + 4 * 0.067)
        self.expect(*write(0, WORD, bytes(8)) * 8)
        self.expect_silence()

    def test_each_nak_has_its_status(self):
        for syndrome, status in [(NAK_INVALID, Status.REM_INV_REQ_ERR),
                                 (NAK_ACCESS, Status.REM_ACCESS_ERR),
                                 (NAK_OPERATION, Status.REM_OP_ERR)]:
            with self.subTest(status=status):
                self.connect()
                self.post_flush()
                self.qp.flush(WORD)
                self.peer.receive()
                self.peer.send(ack(0, syndrome))
                self.assertEqual(self.qp.statuses(2),
                                 [status, Status.WR_FLUSH_ERR])

    def test_a_duplicate_response_completes_nothing_more(self):
        self.post_flush()
        self.qp.flush(WORD)
        self.expect(flush(1, WORD))
        self.peer.send(done(0), done(0))
        self.assert_succeed(self.qp)
        self.expect_silence()
        self.assertEqual(self.qp.poll(), [])

    def test_rnr_naks_keep_a_flush_alive_past_every_time_out(self):
        self.connect(Settings(timeout=16, retries=2))
        self.post_flush()
        for _ in range(4):
            self.expect(flush(0, REMOTE, PERSISTENT))
            self.peer.send(ack(0, RNR_NAK | 1))
            self.expect(flush(0, REMOTE, PERSISTENT))
        self.peer.send(done(0))
        self.assert_succeed(self.qp)

    def test_an_rnr_nak_is_waited_out(self):
        self.post_flush()
        start = time.monotonic()
        self.peer.send(ack(0, RNR_NAK | 26))
        self.expect(flush(0, REMOTE, PERSISTENT))
        self.assertGreaterEqual(time.monotonic() - start, 0.08192 * 0.9)

    def test_a_response_during_an_rnr_wait_completes_the_flush(self):
        self.post_flush()
        self.peer.send(ack(0, RNR_NAK | 31), done(0))
        self.assert_succeed(self.qp)

    def test_limited_rnr_retries_end_in_an_error(self):
        self.connect(replace(PATIENT, rnr_retries=2))
        self.qp.flush(WORD)
        for _ in range(3):
            self.expect(flush(0, WORD))
            self.peer.send(ack(0, RNR_NAK | 1))
        self.assertEqual(self.qp.statuses(), [Status.RNR_RETRY_EXC_ERR])


class NicWithoutFlush(RequesterCase):
    """Such a NIC refuses an opcode that it does not know, or ignores it."""

    def test_older_operations_use_only_older_packets(self):
        data = self.random.randbytes(2 * MTU + 2)
        source = self.local.store(0, data)
        span = REMOTE.part(0, len(data))
        with self.qp.batch():
            self.qp.send(source)
            self.qp.write(source, span)
            self.qp.read(self.local.span(4 * MTU + 16, len(data)), span)
            self.qp.fetch_add(self.local.span(4 * MTU, 8), WORD, 3)
            self.qp.compare_swap(self.local.span(4 * MTU + 8, 8), WORD, 4, 5)
        self.expect(*send(0, data), *write(3, span, data), read(6, span),
                    fetch_add(9, WORD, 3), compare_swap(10, WORD, 4, 5))
        # Hardware advertises receive credits in its ACKs.
        self.peer.send(ack(2, 0x05), ack(5, 0x05), *read_response(6, data),
                       atomic_ack(9, 0x0102), atomic_ack(10, 0x0304))
        self.assert_succeed(self.qp, 5)
        self.assertEqual(self.local.load(4 * MTU, 16 + len(data)),
                         b"\2\1\0\0\0\0\0\0\4\3\0\0\0\0\0\0" + data)

    def test_a_refused_flush_fails_after_the_write_succeeds(self):
        self.qp.write(self.local.span(0, 8), WORD)
        self.qp.flush(WORD)
        self.expect(*write(0, WORD, bytes(8)), flush(1, WORD))
        self.peer.send(ack(1, NAK_INVALID))
        self.assertEqual(self.qp.statuses(2),
                         [Status.SUCCESS, Status.REM_INV_REQ_ERR])

    def test_an_ignored_flush_is_repeated_unchanged_and_then_fails(self):
        self.connect(HASTY)
        self.qp.flush(REMOTE)
        self.assertEqual(self.qp.statuses(), [Status.RETRY_EXC_ERR])
        self.expect(*[flush(0, REMOTE)] * (1 + HASTY.retries))
        self.expect_silence()

    def test_no_other_answer_gives_success_or_a_hang(self):
        for answer in ack(0), ack(1), ack(0, NAK_SEQUENCE):
            with self.subTest(answer=answer):
                self.connect(replace(HASTY, timeout=14))
                with self.qp.batch():
                    self.qp.flush(WORD)
                    self.qp.write(self.local.span(0, 8), WORD)
                for _ in range(100):
                    if packet := self.peer.listen():
                        if packet.psn == 1:
                            self.peer.send(answer)
                    elif self.qp.is_broken():
                        break
                else:
                    self.fail("the FLUSH is retried for ever")
                self.assertNotIn(Status.SUCCESS, self.qp.statuses(2))
