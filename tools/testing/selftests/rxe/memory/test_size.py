# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Regions above 4 GiB, made by mapping one small device many times."""

from dataclasses import replace

from kselftest.waiting import wait_until
from memory.case import MemoryCase
from oracle.ledger import LINE
from oracle.tracing import WRITE_BACK, Trace
from rig.mapping import DAX_ALIGNMENT, GIB
from rig.qp import PERSISTENT, WHOLE_REGION, Settings
from rig.system import available_memory, workers_starved


class LargeRegion(MemoryCase):
    def test_a_range_that_is_cut_to_nothing_flushes_the_whole_region(self):
        region = self.durable()
        requester, _ = self.pair()
        with self.counting(flush_bytes=region.whole.length):
            requester.flush(region.span(0, 4 * GIB), PERSISTENT)
            self.assert_succeed(requester)

    def test_its_far_end_is_written_and_written_back(self):
        region = self.durable(*self.dax.repeated(4 * GIB))
        requester, _ = self.pair()
        tail = region.span(region.whole.length - DAX_ALIGNMENT, DAX_ALIGNMENT)
        data = self.random.randbytes(5000)
        requester.write(self.ram(device=self.initiator).store(0, data),
                        tail.part(tail.length - len(data), len(data)))
        self.assert_succeed(requester)
        self.assertEqual(region.view[-len(data):], data)

        trace = self.own(Trace(WRITE_BACK))
        requester.flush(tail.part(0, LINE), PERSISTENT)
        self.assert_succeed(requester)
        (event,) = trace.take()
        start = event["at"]
        self.assertEqual(start % GIB, self.dax.physical_address % GIB)

        trace.limit_write_backs(start, start + tail.length)
        with self.counting(flush_bytes=region.whole.length):
            requester.flush(tail.part(0, 0), PERSISTENT, WHOLE_REGION)
            self.assert_succeed(requester)
        covered = {line for event in trace.take() for line in range(
            event["at"], event["at"] + event["size"], LINE)}
        self.assertFalse(set(range(start, start + tail.length, LINE)) -
                         covered)

    def test_bookkeeping_is_a_few_words_a_page(self):
        pieces = self.dax.repeated(4 * GIB)
        before = available_memory()
        region = self.durable(*pieces)
        self.assertLess(before - available_memory(),
                        region.whole.length // 4096 * 32)

    def test_a_flush_outlasts_all_of_the_requesters_time_outs(self):
        region = self.durable(*self.dax.repeated(4 * GIB))
        settings = replace(Settings(), timeout=14, retries=3)
        requester, _ = self.pair(settings)
        before = self.initiator.counters("rcvd_rnr_err")

        def outlasted():
            rise = self.initiator.counters("rcvd_rnr_err") - before
            return (rise["rcvd_rnr_err"] > 2 * settings.retries or
                    requester.is_broken())

        with self.counting(flush_persistent=1,
                           flush_bytes=region.whole.length):
            with workers_starved():
                requester.flush(region.span(0, 0), PERSISTENT, WHOLE_REGION)
                wait_until(outlasted, "the time-outs to pass")
            self.assert_succeed(requester)
