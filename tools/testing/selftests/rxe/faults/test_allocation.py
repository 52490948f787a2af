# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Allocations that fail. Needs a kernel with fault injection."""

import os
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from pyverbs.pyverbs_error import PyverbsRDMAError

from faults.traffic import Traffic
from kselftest import machine
from rig.case import Case
from rig.device import Access, Region
from rig.mapping import Mapping
from rig.qp import PERSISTENT, Qp, Settings
from rig.system import setting

FAILSLAB = Path("/sys/kernel/debug/failslab")


class FailingAllocation(Case):
    def setUp(self):
        machine.need_scratch()
        if not FAILSLAB.exists():
            self.skipTest("the kernel lacks CONFIG_FAILSLAB")
        self.enterContext(setting(FAILSLAB / "verbose", "0"))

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

    def test_under_traffic(self):
        traffic = Traffic(self, self.durable(), PERSISTENT)
        with (setting(FAILSLAB / "times", "-1"), setting(FAILSLAB / "interval", "97"),
              setting(FAILSLAB / "probability", "100")):
            traffic.run(64)
        traffic.drain()
        self.assertIsNone(traffic.first_error())
        self.assertEqual(set(traffic.local.view.tobytes()), set(b"w"))
