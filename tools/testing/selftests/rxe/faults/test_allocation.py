# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Allocations that fail. Needs a kernel with fault injection."""

import os
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from pyverbs.pyverbs_error import PyverbsRDMAError

from faults.netem import netem
from faults.traffic import Traffic
from kselftest import machine
from rig.case import Case
from rig.device import Access, Region
from rig.mapping import Mapping
from rig.qp import PERSISTENT, Qp, Settings
from rig.system import setting

FAILSLAB = Path("/sys/kernel/debug/failslab")
FAIL_PAGES = Path("/sys/kernel/debug/fail_page_alloc")


class FailingAllocation(Case):
    def setUp(self):
        machine.need_scratch()
        if not (FAILSLAB.exists() and FAIL_PAGES.exists()):
            self.skipTest("the kernel lacks CONFIG_FAILSLAB or CONFIG_FAIL_PAGE_ALLOC")
        for injector in FAILSLAB, FAIL_PAGES:
            self.enterContext(setting(injector / "verbose", "0"))
        machine.expect_kernel_message(
            "^kmemleak: Cannot allocate a scan area|^socket: no more sockets")

    def fail_each_allocation_of(self, action):
        self.enterContext(setting(FAILSLAB / "ignore-gfp-wait", "N"))
        knob = self.enterContext(open("/proc/thread-self/fail-nth", "r+b", buffering=0))
        refusals = 0
        for nth in count(1):
            with ExitStack() as stack:
                knob.write(b"%d" % nth)
                try:
                    action(stack)
                except PyverbsRDMAError:
                    refusals += 1
                finally:
                    unused = int(os.pread(knob.fileno(), 16, 0))
                    knob.write(b"0")
            if unused:
                break
        self.assertGreater(refusals, 0)
        traffic = Traffic(self)
        traffic.run()
        self.assertIsNone(traffic.first_error())

    def test_while_registering(self):
        device, mapping = self.target, self.own(Mapping([self.dax.chunk()]))
        self.fail_each_allocation_of(lambda stack: stack.enter_context(
            closing(Region(device, mapping, Access.DURABLE))))

    def test_while_creating_and_connecting_a_qp(self):
        near, far = self.target.ipv4_gid(), self.initiator.ipv4_gid()
        self.fail_each_allocation_of(lambda stack: stack.enter_context(
            closing(Qp(self.target))).connect(near, far, 2, Settings()))

    @contextmanager
    def scarcity(self):
        """Atomic allocations fail. On a quick link, the driver would only reuse what it has."""
        with ExitStack() as stack:
            stack.enter_context(netem("delay 50ms limit 10000", self.initiator, self.target))
            for injector, percent in (FAIL_PAGES, "100"), (FAILSLAB, "15"):
                stack.enter_context(setting(injector / "times", "-1"))
                stack.enter_context(setting(injector / "probability", percent))
            yield

    def test_under_traffic(self):
        region, ends = self.durable(), (self.initiator, self.target)
        streams = [Traffic(self, region, PERSISTENT, Settings()) for _ in range(os.cpu_count() + 1)]
        before = [end.counters("send_err") for end in ends]
        with self.scarcity():
            for traffic in streams:
                traffic.top_up()
            for traffic in streams:
                traffic.drain()
        for end, refused in zip(ends, before):
            self.assertGreater(end.counters("send_err"), refused, "no allocation failed")
        for traffic in streams:
            self.assertIsNone(traffic.first_error())
            self.assertEqual(set(traffic.local.view.tobytes()), set(b"w"))

    def test_with_more_requests_in_flight_than_the_driver_has_spare(self):
        each = 256
        qps = [self.pair(depth=each)[0] for _ in range(os.cpu_count())]
        data = self.random.randbytes(8 * each * len(qps))
        local, remote = self.ram(len(data), device=self.initiator), self.ram(len(data))
        local.store(0, data)
        with self.scarcity():
            for first, qp in enumerate(qps):
                with qp.batch():
                    for offset in range(8 * first, len(data), 8 * len(qps)):
                        qp.write(local.span(offset, 8), remote.span(offset, 8))
            for qp in qps:
                self.assert_succeed(qp, each)
        self.assertEqual(remote.load(0, len(data)), data)
