# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Memory errors in persistent memory."""

import mmap
import os

from kselftest import machine
from kselftest.shell import run
from oracle.tracing import Trace
from rig import spare
from rig.case import Case
from rig.dax import Dax
from rig.mapping import Mapping
from rig.qp import PERSISTENT, Status

MADV_HWPOISON = 100


class Poison(Case):
    def test_a_read_uses_the_copy_that_survives_a_machine_check(self):
        """An emulator cannot tie a machine check to a load, so watch for the routine."""
        if os.uname().machine == "aarch64":
            self.skipTest("Linux has no such copy on arm64")
        region = self.durable()
        local = self.ram(device=self.initiator)
        requester, _ = self.pair()
        span = region.store(0, b"recoverable")
        trace = self.own(Trace("p:{group}/copy copy_mc_to_kernel size=$arg3"))
        requester.read(local.span(0, span.length), span)
        self.assert_succeed(requester)
        self.assertEqual(local.load(0, span.length), b"recoverable")
        self.assertIn(span.length, [event["size"] for event in trace.take()])

    def poison(self, piece):
        """In another process, since the kernel kills all that have the page mapped."""
        machine.expect_kernel_message("Memory failure|Injecting memory failure")
        if not (child := os.fork()):
            try:
                Mapping([piece]).advise(MADV_HWPOISON, mmap.PAGESIZE)
            finally:
                os._exit(0)
        os.waitpid(child, 0)

    def test_every_access_to_a_known_bad_page_is_an_error(self):
        dax = Dax(spare.dax(spare.VIRTIO))
        # Binding the device again gives it fresh pages.
        self.addCleanup(run, "daxctl", "enable-device", dax.name)
        self.addCleanup(run, "daxctl", "disable-device", dax.name)
        region = self.durable(dax.chunk(0), dax.chunk(1))
        region.mapping.unmap()
        self.poison(dax.chunk(0))
        word = self.ram(device=self.initiator).span(0, 8)
        for offset, status in (0, Status.REM_OP_ERR), (dax.chunk().size, Status.SUCCESS):
            span = region.span(offset, 8)
            for name, arguments in {"read": (word, span), "write": (word, span),
                                    "fetch_add": (word, span, 1), "atomic_write": (span, bytes(8)),
                                    "flush": (span, PERSISTENT)}.items():
                with self.subTest(name, offset=offset):
                    requester, _ = self.pair()
                    getattr(requester, name)(*arguments)
                    self.assertEqual(requester.statuses(), [status])
