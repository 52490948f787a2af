# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What may happen while a FLUSH is unfinished."""

from contextlib import contextmanager

import pyverbs.enums as e

from peer.case import PATIENT, PeerCase, plug_in, unplug
from peer.messages import (ack, atomic_ack, atomic_write, done, fetch_add,
                           flush, ping, read, read_response, write)
from peer.packet import NAK_ACCESS, NAK_SEQUENCE, RNR_NAK
from rig.device import Span
from rig.mapping import GIB, MIB
from rig.qp import MTU, PERSISTENT, WHOLE_REGION
from rig.system import workers_starved

setUpModule, tearDownModule = plug_in, unplug

NOT_READY = ack(0, RNR_NAK | PATIENT.rnr_timer)


class SlowFlush(PeerCase):
    def setUp(self):
        self.region = self.durable(*self.dax.repeated(2 * GIB))
        self.word = self.region.store(0, bytes(8))
        self.flush = flush(0, self.word, PERSISTENT, WHOLE_REGION)
        self.connect()

    def assert_unfinished(self):
        """Also proves that nothing else was sent since the last packet."""
        self.peer.send(self.flush)
        self.assertEqual(self.peer.receive(), NOT_READY)

    @contextmanager
    def stalled(self):
        with workers_starved():
            self.peer.send(self.flush)
            self.assert_unfinished()
            yield
        self.assertEqual(self.peer.receive(), done(0))

    def test_duplicates_get_rnr_naks_and_restart_nothing(self):
        with self.counting(flush_persistent=1,
                           flush_bytes=self.region.whole.length):
            self.peer.send(self.flush)
            naks = 0
            while True:
                self.peer.send(self.flush)
                if (answer := self.peer.receive()) != NOT_READY:
                    break
                naks += 1
            self.assertEqual(answer, done(0))
        self.assertGreater(naks, 0)

    def test_nothing_later_is_answered_and_no_atomic_write_runs(self):
        with self.stalled():
            self.peer.send(atomic_write(1, self.word, b"\x07" + bytes(7)),
                           ping(2), fetch_add(3, self.word, 1),
                           read(4, self.word), flush(5, self.word))
            self.expect_silence()
            self.assertEqual(self.region.load(0, 8), bytes(8))
            self.assert_unfinished()
        self.expect(done(1), atomic_ack(3, 7),
                    *read_response(4, b"\x08" + bytes(7)), done(5))

    def test_requests_that_are_repeated_behind_it_are_held_once(self):
        update = atomic_write(1, self.word, bytes(8))
        with self.stalled():
            self.peer.send(*[update, ping(2)] * 3)
        self.expect(done(1), ack(2))
        self.expect_silence()

    def test_a_replay_does_not_swallow_a_later_ack(self):
        # Behind a long READ a repeat is held too, so one run takes all three.
        update = atomic_write(1024, self.word, bytes(8))
        with workers_starved():
            self.peer.send(read(0, self.region.span(0, 1024 * MTU)), update, ping(1025), update)
        while self.peer.receive().psn != 1023:
            pass
        self.assertCountEqual([self.peer.receive() for _ in range(3)],
                              [done(1024), done(1024), ack(1025)])

    def test_a_later_sequence_nak_waits(self):
        with self.stalled():
            self.peer.send(ping(2))
            self.assert_unfinished()
        self.expect(ack(1, NAK_SEQUENCE))

    def test_a_later_access_nak_waits(self):
        with self.stalled():
            self.peer.send(flush(1, Span(0, 8, self.word.rkey ^ 1)))
            self.assert_unfinished()
        self.expect(ack(1, NAK_ACCESS))

    def test_the_ack_of_an_earlier_duplicate_stops_short_of_it(self):
        self.expect_next_psn(0)
        self.peer.first_psn += 1
        with self.stalled():
            self.peer.send(ping(-1))
            if answer := self.peer.listen():
                self.assertEqual(answer, ack(-1))
            self.assert_unfinished()

    def test_another_qp_is_served_meanwhile(self):
        slow = self.peer
        self.connect()
        quick, self.peer = self.peer, slow
        with self.stalled():
            quick.send(flush(0, self.word, PERSISTENT))
            self.assertEqual(quick.receive(), done(0))
            self.assert_unfinished()

    def test_a_flood_behind_it_holds_bounded_memory(self):
        # Starved workers still creep on, and the flood may outlast one FLUSH.
        flushes = [flush(psn, self.word, PERSISTENT, WHOLE_REGION) for psn in range(8)]
        first, count = len(flushes), 5 * MIB // MTU
        flood = [self.peer.wrap(self.peer.encode(packet)) for psn in range(first, first + count)
                 for packet in write(psn, self.region.span(MTU, MTU), bytes(MTU))]
        with workers_starved():
            self.peer.send(*flushes)
            for data in flood:
                self.wire.send(data)
        self.expect(*map(done, range(first)))
        # It asks for the first request that it had no room for.
        while (answer := self.peer.receive()).syndrome != NAK_SEQUENCE:
            pass
        self.assertIn(answer.psn - first, range(100, 4 * MIB // MTU))
        self.peer.send(flush(answer.psn, self.word))
        self.expect(done(answer.psn))

    def test_deregistering_the_region_never_fakes_success(self):
        before = self.target.counters("flush_bytes")
        with workers_starved():
            self.peer.send(self.flush)
            self.assert_unfinished()
            self.region.close()
        answer = self.peer.receive()
        written = self.target.counters("flush_bytes") - before
        if written["flush_bytes"] < self.region.whole.length:
            self.assertEqual(answer, ack(0, NAK_ACCESS))
        else:
            self.assertEqual(answer, done(0))

    def test_a_reset_qp_forgets_it(self):
        with workers_starved():
            self.peer.send(self.flush, atomic_write(1, self.word, b"too late"))
            self.assert_unfinished()
            self.qp.move_to(e.IBV_QPS_RESET)
        self.wire.drain()
        self.region.store(0, bytes(8))
        self.qp.connect(self.peer.device_gid, self.peer.gid, self.peer.number,
                        PATIENT)
        self.expect_next_psn(0)
        self.expect_silence()
        self.assertEqual(self.region.load(0, 8), bytes(8))
