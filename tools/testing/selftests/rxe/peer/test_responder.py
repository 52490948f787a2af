# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the device answers to well-formed requests."""

from dataclasses import replace

from kselftest.waiting import wait_until
from peer.case import PATIENT, PeerCase, plug_in, unplug
from peer.messages import (ack, atomic_ack, atomic_write, compare_swap, done,
                           fetch_add, flush, ping, read, read_response, send,
                           write)
from peer.packet import (NAK_ACCESS, NAK_INVALID, NAK_SEQUENCE, PSN_MODULUS,
                         RNR_NAK)
from rig.device import Access, Span
from rig.qp import GLOBAL, MTU, PERSISTENT, RANGE, WHOLE_REGION

setUpModule, tearDownModule = plug_in, unplug


class Responder(PeerCase):
    def setUp(self):
        self.region = self.ram()
        self.word = self.region.span(0, 8)
        self.connect()

    def test_each_operation_has_its_response_and_one_msn(self):
        data = self.random.randbytes(2 * MTU + 1)
        span = self.region.span(101, len(data))
        self.qp.receive(self.region.span(8 * MTU, len(data)))
        for msn, (request, response) in enumerate([
                (write(0, span, data), [ack(2)]),
                ([flush(3, span)], [done(3)]),
                ([atomic_write(4, self.word, b"\x05" + bytes(7))], [done(4)]),
                ([fetch_add(5, self.word, 2)], [atomic_ack(5, 5)]),
                ([compare_swap(6, self.word, 7, 9)], [atomic_ack(6, 7)]),
                (send(7, data), [ack(9)]),
                ([read(10, span)], read_response(10, data)),
                ([ping(13)], [ack(13)])], start=1):
            self.peer.send(*request)
            self.assertEqual(self.expect(*response)[-1].msn, msn, request)
        self.assertEqual(self.region.load(0, 8), b"\x09" + bytes(7))
        self.assertEqual(self.region.load(8 * MTU, len(data)), data)

    def test_a_flush_is_answered_even_without_ack_request(self):
        self.peer.send(replace(flush(0, self.word), ack_request=False))
        self.expect(done(0))

    def test_an_empty_persistent_flush_covers_the_region(self):
        """Another requester sends what rdma-core leaves of a length of 4 GiB."""
        region = self.durable()
        with self.counting(flush_bytes=region.whole.length):
            self.peer.send(flush(0, region.span(0, 0), PERSISTENT))
            self.expect(done(0))

    def test_a_commit_works_wherever_the_psn_wraps(self):
        for before_wrap in range(1, 8):
            with self.subTest(before_wrap=before_wrap):
                self.connect(replace(PATIENT, psn=PSN_MODULUS - before_wrap))
                data = self.random.randbytes(3 * MTU)
                span = self.region.span(8, len(data))
                self.peer.send(*write(0, span, data), flush(3, span),
                               atomic_write(4, self.word, data[:8]),
                               flush(5, self.word))
                self.expect(done(3), done(4), done(5))
                self.peer.send(flush(3, span))
                self.expect(done(3))
                self.expect_next_psn(6)
                self.assertEqual(self.region.load(0, 8 + len(data)),
                                 data[:8] + data)

    def test_a_gap_draws_one_nak_and_nothing_behind_it_runs(self):
        self.peer.send(flush(1, self.word),
                       atomic_write(2, self.word, b"too soon"))
        self.expect(ack(0, NAK_SEQUENCE))
        self.expect_next_psn(0)
        self.assertEqual(self.region.load(0, 8), bytes(8))
        self.peer.send(flush(2, self.word))
        self.expect(ack(1, NAK_SEQUENCE))

    def test_a_flush_does_not_overtake_a_send_without_a_buffer(self):
        requests = [*send(0, b"12345678"), flush(1, self.word)]
        self.peer.send(*requests)
        self.expect(ack(0, RNR_NAK | PATIENT.rnr_timer))
        self.expect_silence()
        self.qp.receive(self.word)
        self.peer.send(*requests)
        self.expect(done(1))

    def test_a_duplicate_flush_is_matched_by_psn_alone(self):
        self.peer.send(flush(0, self.word))
        self.expect(done(0))
        self.peer.send(flush(0, replace(self.word, address=0)))
        self.expect(done(0))
        self.expect_next_psn(1)

    def test_a_duplicate_flush_is_answered_after_its_record_is_gone(self):
        self.connect(replace(PATIENT, replay_records=1))
        for _ in "first", "again":
            self.peer.send(*(flush(psn, self.word) for psn in range(20)))
            self.expect(*map(done, range(20)))

    def test_duplicates_are_answered_but_not_executed(self):
        requests = [atomic_write(0, self.word, b"\x01" + bytes(7)),
                    fetch_add(1, self.word, 1),
                    compare_swap(2, self.word, 2, 3)]
        responses = [done(0), atomic_ack(1, 1), atomic_ack(2, 2)]
        self.peer.send(*requests)
        self.expect(*responses)
        self.region.store(0, b"\x02" + bytes(7))
        self.peer.send(*requests)
        self.expect(*responses)
        self.assertEqual(self.region.load(0, 8), b"\x02" + bytes(7))

    def test_a_duplicate_write_does_not_undo_a_later_one(self):
        old = write(0, self.word, b"old data")
        self.peer.send(*old, *write(1, self.word, b"new data"),
                       flush(2, self.word))
        self.expect(done(2))
        self.peer.send(*old)
        self.assertIn(self.peer.receive(), [ack(0), ack(1), ack(2)])
        self.assertEqual(self.region.load(0, 8), b"new data")

    def test_a_duplicate_read_is_answered_from_where_it_resumes(self):
        self.connect(replace(PATIENT, replay_records=2))
        data = self.random.randbytes(2 * MTU)
        spans = [self.ram().store(0, data) for _ in range(3)]
        for number, span in enumerate(spans):
            self.peer.send(read(2 * number, span))
            self.expect(*read_response(2 * number, data))
        self.peer.send(read(3, spans[1].part(MTU, MTU)), read(4, spans[2]))
        self.expect(*read_response(3, data[MTU:]), *read_response(4, data))

    def test_a_read_that_poses_as_a_duplicate_learns_nothing_of_its_key(self):
        valid = self.ram().span(0, 8)
        guesses = valid, replace(valid, rkey=valid.rkey ^ 0x100)
        # The key of an empty READ is not checked, so it proves nothing.
        for psn, span in enumerate([self.word, *(guess.part(0, 0) for guess in guesses)]):
            self.peer.send(read(psn, span))
            self.expect(*read_response(psn, bytes(span.length)))
        self.peer.send(*(read(psn, guess) for guess in guesses for psn in range(-1, 3)))
        self.expect_silence()
        self.expect_next_psn(3)

    def test_a_late_duplicate_of_a_read_whose_key_is_gone_breaks_nothing(self):
        region = self.ram()
        request = read(0, region.span(0, 8))
        self.peer.send(request)
        self.expect(*read_response(0, bytes(8)))
        region.close()
        self.peer.send(request)
        self.expect(ack(0, NAK_ACCESS))
        self.expect_next_psn(1)

    def test_each_placement_and_level_is_served_and_counted(self):
        region = self.durable()
        span = region.span(64, 128)
        with self.counting(flush_global=4, flush_persistent=4,
                           flush_bytes=2 * (128 + region.whole.length),
                           flush_replayed=1):
            requests = [(placement, level) for level in (RANGE, WHOLE_REGION)
                        for placement in (GLOBAL, PERSISTENT, 3)]
            for psn, (placement, level) in enumerate(requests):
                self.peer.send(flush(psn, span, placement, level))
                self.expect(done(psn))
            self.peer.send(flush(5, span, 3, WHOLE_REGION))
            self.expect(done(5))

    def test_a_whole_region_flush_ignores_address_and_length(self):
        for psn, (address, length) in enumerate(
                [(0, 0), (2**64 - 1, 1), (12345, 2**31)]):
            span = Span(address, length, self.word.rkey)
            self.peer.send(flush(psn, span, GLOBAL, WHOLE_REGION))
            self.expect(done(psn))


class Refusal(PeerCase):
    def setUp(self):
        self.region = self.ram()
        self.word = self.region.span(0, 8)

    def assert_refused(self, syndrome, *requests, settings=PATIENT):
        """Each gets its NAK, breaks the QP, and stops what is behind it."""
        for request in requests:
            with self.subTest(request=request):
                self.connect(settings)
                self.peer.send(request,
                               atomic_write(1, self.word, b"too late"))
                self.expect(ack(0, syndrome))
                wait_until(self.qp.is_broken, "the error state")
                self.assertIsNone(self.peer.listen(0))
                self.assertFalse(any(self.region.load(0, 64)))

    def test_a_bad_placement_or_level_is_an_invalid_request(self):
        requests = [flush(0, self.word, placement, level)
                    for placement, level in [(0, 0), (4, 0), (5, 0), (8, 0),
                                             (9, 1), (1, 2), (1, 3)]]
        with self.counting(flush_refused_invalid=len(requests),
                           flush_global=0):
            self.assert_refused(NAK_INVALID, *requests)

    def test_a_flush_above_two_gibibytes_is_an_invalid_request(self):
        self.assert_refused(NAK_INVALID, flush(0, self.region.span(0, 2**31 + 1)))

    def test_a_flush_needs_the_right_on_the_qp(self):
        self.assert_refused(NAK_INVALID, flush(0, self.word), settings=replace(
            PATIENT, access=Access.REMOTE & ~Access.GLOBAL))

    def test_a_flush_needs_responder_resources(self):
        self.assert_refused(NAK_INVALID, flush(0, self.word),
                            settings=replace(PATIENT, replay_records=0))

    def test_a_flush_outside_the_key_is_an_access_error(self):
        whole = self.region.whole
        requests = [flush(0, span) for span in (
            whole.part(-1, 8), whole.part(1, whole.length),
            whole.part(whole.length, 1), replace(whole, address=2**64 - 8),
            replace(whole, rkey=whole.rkey ^ 1),
            replace(whole, rkey=whole.rkey ^ 0x100))]
        requests += [flush(0, whole, PERSISTENT),
                     flush(0, whole, GLOBAL | PERSISTENT),
                     flush(0, whole.part(0, 0), PERSISTENT, WHOLE_REGION)]
        with self.counting(flush_refused_access=len(requests),
                           flush_global=0, flush_persistent=0):
            self.assert_refused(NAK_ACCESS, *requests)

    def test_the_persistent_right_does_not_imply_the_global_one(self):
        region = self.durable(access=Access.DURABLE & ~Access.GLOBAL)
        self.assert_refused(NAK_ACCESS, flush(0, region.whole, GLOBAL))

    def test_an_atomic_write_is_eight_aligned_bytes(self):
        self.assert_refused(NAK_INVALID, *(
            atomic_write(0, self.region.span(offset, length), b"x" * length)
            for offset, length in [(1, 8), (4, 8), (0, 0), (0, 4), (0, 16)]))

    def test_an_atomic_write_needs_the_write_right(self):
        self.region = self.ram(access=Access.VOLATILE & ~Access.WRITE)
        self.assert_refused(
            NAK_ACCESS, atomic_write(0, self.region.span(0, 8), b"x" * 8))
