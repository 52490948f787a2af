# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The two forms of a FLUSH's ICRC, and how a requester finds its peer's."""

from peer import datagram
from peer.case import PATIENT, PeerCase, plug_in, unplug
from peer.messages import done, flush
from rig.device import Span
from rig.qp import Settings

setUpModule, tearDownModule = plug_in, unplug

STOCK, STANDARD = True, False
WORD = Span(0x1000, 8, 0x1234)
# About a second: no retry comes unless a test waits for one.
SLOW = Settings(timeout=18, retries=1)


class FlushForm(PeerCase):
    def connect_to(self, settings, *forms):
        self.connect(settings)
        self.peer.flush_forms = {STOCK, STANDARD}
        self.forms = forms

    def serve(self, psn, lose=0, answers=1):
        """Play the peer until a FLUSH completes. Gives the forms that came for it."""
        self.qp.flush(WORD)
        seen, completions = [], []
        packet = self.peer.receive()
        while packet:
            self.assertEqual(packet, flush(packet.psn, WORD))
            form = datagram.has_icrc(self.peer.heard[-1], like_stock=True)
            if packet.psn == psn and not completions:
                seen.append(form)
            if form in self.forms and (lose := lose - 1) < 0:
                self.peer.send(*[done(packet.psn)] * answers)
                completions = completions or self.qp.completions(1)
            packet = self.peer.listen(0.2) if completions else self.peer.receive()
        self.assertEqual([wc.status for wc in completions], [0])
        return seen

    def test_without_a_time_out_either_peer_is_reached(self):
        for form in STOCK, STANDARD:
            with self.subTest(like_stock=form):
                self.connect_to(PATIENT, form)
                for psn in range(5):
                    self.serve(psn)

    def test_one_retry_makes_up_for_a_loss_on_the_way_to_stock(self):
        self.connect_to(SLOW, STOCK)
        for psn in range(2):
            self.assertEqual(self.serve(psn, lose=1), [STOCK, STOCK])

    def test_a_standard_peer_costs_one_time_out(self):
        self.connect_to(SLOW, STANDARD)
        self.assertEqual(self.serve(0), [STOCK, STOCK, STANDARD])
        for psn in 1, 2:
            self.assertEqual(self.serve(psn), [STANDARD])

    def test_a_peer_that_takes_both_soon_gets_the_standard_form(self):
        self.connect_to(SLOW, STOCK, STANDARD)
        self.assertEqual([self.serve(psn) for psn in range(3)], [[STOCK], [STANDARD], [STANDARD]])

    def test_stock_is_not_probed_for_ever(self):
        self.connect_to(SLOW, STOCK)
        for psn in range(6):
            self.assertEqual(self.serve(psn), [STOCK])
        self.assertLessEqual(len(self.peer.heard), 6 + 3)

    def test_answers_that_the_network_repeats_mislead_only_once(self):
        self.connect_to(SLOW, STOCK)
        self.serve(0, answers=3)
        self.assertEqual(self.serve(1), [STANDARD, STANDARD, STOCK])
        self.assertEqual(self.serve(2), [STOCK])
