# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Unload the module at a bad time, and start it afresh."""

import json
import os
from contextlib import ExitStack, contextmanager

from faults.netem import netem
from faults.traffic import Traffic
from kselftest import machine
from kselftest.shell import run
from kselftest.waiting import wait_until
from rig.case import Case
from rig.device import Device, can_open
from rig.qp import Qp


@contextmanager
def unloaded():
    links = {path.name: machine.netdev(path.name) for path in machine.DEVICES.iterdir()}
    run("rmmod", "rdma_rxe")
    try:
        yield
    finally:
        run("modprobe", "rdma_rxe")
        for name, netdev in sorted(links.items()):
            run("rdma", "link", "add", name, "type", "rxe", "netdev", netdev)
            wait_until(lambda: can_open(name), name)


def held_packets(netdev):
    return json.loads(run("tc", "-json", "-stats", "qdisc", "show", "dev", netdev))[0]["qlen"]


class Unload(Case):
    def setUp(self):
        machine.need_scratch()
        # Lets libibverbs free objects whose device has gone.
        os.environ["RDMAV_ALLOW_DISASSOC_DESTROY"] = "1"

    def test_while_netem_holds_its_packets(self):
        if self.target.name == self.initiator.name:
            self.skipTest("needs two devices")
        netdev = machine.netdev(self.initiator.name)
        traffic = Traffic(self)
        traffic.run()
        with ExitStack() as network:
            network.enter_context(netem("delay 1000s", self.initiator))
            traffic.top_up()
            wait_until(lambda: held_packets(netdev), "netem to hold a packet")
            with unloaded():
                self.assertTrue(held_packets(netdev))
                network.close()
                self.doCleanups()

    def test_while_packets_are_in_flight(self):
        with netem("delay 200ms", self.initiator, self.target):
            traffic = Traffic(self)
            traffic.run()
            traffic.top_up()
            with unloaded():
                self.doCleanups()
        del self.target, self.initiator
        traffic = Traffic(self)
        traffic.run()
        self.assertIsNone(traffic.first_error())

    def test_keys_and_qp_numbers_differ_after_each_start(self):
        def first_names():
            with unloaded():
                pass
            self.target = self.own(Device(machine.device()))
            names = self.ram().whole.rkey, self.own(Qp(self.target)).number
            self.doCleanups()
            return names

        for before, after in zip(first_names(), first_names()):
            self.assertNotEqual(before, after)
