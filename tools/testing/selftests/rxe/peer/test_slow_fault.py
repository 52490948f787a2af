# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A duplicate READ that has to wait for a page."""

from peer.case import PATIENT, PeerCase, plug_in, unplug
from peer.messages import ack, done, flush, ping, read, read_response, write
from peer.packet import RNR_NAK
from rig.device import Access
from rig.qp import PERSISTENT
from rig.system import workers_starved

setUpModule, tearDownModule = plug_in, unplug

NOT_READY = RNR_NAK | PATIENT.rnr_timer


class SlowFault(PeerCase):
    def setUp(self):
        self.region = self.ram(access=Access.VOLATILE | Access.ON_DEMAND)
        self.word = self.region.span(0, 8)
        self.read = read(0, self.word)

    def assert_answered_before_the_fault_ends(self, requests, answer):
        """Starved workers still creep on, so a slow machine may need several tries."""
        answers = []
        while answer not in answers and len(answers) < 5:
            self.connect()
            self.region.mapping.drop_pages()
            self.peer.send(self.read)
            self.expect(*read_response(0, bytes(8)))
            self.region.mapping.drop_pages()
            with workers_starved():
                self.peer.send(*requests)
                answers.append(self.peer.receive())
        self.assertIn(answer, answers)

    def test_a_requester_that_still_wants_it_is_told_to_wait(self):
        self.assert_answered_before_the_fault_ends([self.read, ping(1)] * 2, ack(0, NOT_READY))
        self.expect(*read_response(0, bytes(8)), ack(1))

    def test_a_requester_that_has_moved_on_is_served(self):
        self.assert_answered_before_the_fault_ends([self.read, ping(1), ping(1)], ack(1))
        self.expect_next_psn(2)

    def test_it_does_not_hide_a_later_request_that_waits_too(self):
        (update,) = write(1, self.word, bytes(8))
        self.assert_answered_before_the_fault_ends([update, self.read, update, update],
                                                   ack(1, NOT_READY))
        self.expect(ack(1))

    def test_it_does_not_hide_a_slow_flush(self):
        slow = flush(1, self.durable().whole, PERSISTENT)
        self.assert_answered_before_the_fault_ends([slow, self.read, slow, slow],
                                                   ack(1, NOT_READY))
        self.expect(done(1))
