# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Take something away under traffic."""

import json
import subprocess
from pathlib import Path

import pyverbs.enums as e

from faults.traffic import Traffic, kill_under_traffic
from kselftest import machine
from kselftest.shell import run
from kselftest.waiting import DEADLINE, wait_until
from rig.case import Case
from rig.device import Access
from rig.qp import GLOBAL, PERSISTENT, Status


class UnderTraffic(Case):
    def start(self, *arguments):
        traffic = Traffic(self, *arguments)
        traffic.run(self.random.randint(1, 8))
        self.assertIsNone(traffic.first_error())
        return traffic

    def assert_left_alone(self, region, traffic, *errors):
        """From the moment that the verb returned."""
        zeros = bytes(region.whole.length)
        region.store(0, zeros)
        traffic.run(1000)
        traffic.drain()
        self.assertIn(traffic.first_error(), errors)
        self.assertTrue(region.view == zeros, "the memory was written")

    def test_the_target_region_is_deregistered(self):
        traffic = self.start(self.durable(), PERSISTENT)
        traffic.remote.close()
        self.assert_left_alone(traffic.remote, traffic, Status.REM_ACCESS_ERR)

    def test_the_local_region_is_deregistered(self):
        traffic = self.start()
        traffic.local.close()
        self.assert_left_alone(traffic.local, traffic, Status.LOC_PROT_ERR)

    def test_the_responder_is_destroyed(self):
        traffic = self.start()
        traffic.responder.close()
        self.assert_left_alone(traffic.remote, traffic, Status.RETRY_EXC_ERR)

    def test_the_responder_is_reset(self):
        traffic = self.start()
        traffic.responder.move_to(e.IBV_QPS_RESET)
        self.assert_left_alone(traffic.remote, traffic, Status.RETRY_EXC_ERR)

    def test_the_requester_is_moved_to_error(self):
        traffic = self.start()
        traffic.requester.move_to(e.IBV_QPS_ERR)
        traffic.drain()
        self.assert_left_alone(traffic.local, traffic, Status.WR_FLUSH_ERR)

    def test_the_requester_is_destroyed_or_reset(self):
        for stop in (lambda qp: qp.close(),
                     lambda qp: qp.move_to(e.IBV_QPS_RESET)):
            traffic = self.start()
            stop(traffic.requester)
            traffic.local.store(0, bytes(traffic.local.whole.length))
            self.start().drain()
            self.assertEqual(traffic.local.view.tobytes().strip(b"\0"), b"")

    def test_the_process_is_killed(self):
        def resources():
            return json.loads(run("rdma", "--json", "resource", "show"))

        before = resources()
        kill_under_traffic(self, self.start)
        wait_until(lambda: resources() == before, "its objects to be freed")
        self.start()

    def unbind_dax(self, access, placement):
        machine.need_scratch()
        driver = Path("/sys/bus/dax/drivers/device_dax")
        traffic = self.start(self.durable(access=access), placement)
        self.assertTrue(traffic.remote.mapping.is_present())
        # This may block for as long as the region exists.
        unbind = subprocess.Popen(["tee", driver / "unbind"], text=True,
                                  stdin=subprocess.PIPE,
                                  stdout=subprocess.DEVNULL)
        try:
            with unbind.stdin:
                unbind.stdin.write(self.dax.name)
            # Not by mapping it again: device_dax itself crashes on that.
            wait_until(lambda: traffic.top_up() or not traffic.remote.mapping.is_present(),
                       "the device to be unmapped")
            traffic.run(64)
            traffic.drain()
            self.assertIn(traffic.first_error(), (None, Status.REM_ACCESS_ERR))
        finally:
            traffic.remote.close()
            # The kernel cannot bind the device again while it is open.
            traffic.remote.mapping.unmap()
            self.assertEqual(unbind.wait(DEADLINE), 0)
            (driver / "bind").write_text(self.dax.name)
        self.start(self.durable(access=access), placement).drain()

    def test_the_dax_device_is_unbound(self):
        self.unbind_dax(Access.DURABLE, PERSISTENT)

    def test_the_dax_device_of_an_ordinary_region_is_unbound(self):
        self.unbind_dax(Access.VOLATILE, GLOBAL)
