# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Deleting a link waits for its QPs' page faults. Other devices do not wait with it."""

import multiprocessing
import signal

from kselftest import machine
from kselftest.shell import Process, background, run
from kselftest.waiting import wait_until
from rig.case import Case
from rig.device import Access, Device, Region, can_open
from rig.filesystem import EXT4_CACHED, Filesystem, LoopDisk
from rig.mapping import MIB, Mapping
from rig.qp import Qp, join

SPARE = "rxe_spare"


def write_into(file):
    """In a process of its own, since the fault holds up that process's mmap calls."""
    device = Device(SPARE)
    wait_until(lambda: any(gid.ipv4_mapped for gid in device.gids()), "the address")
    source = Region(device, Mapping([file]), Access.ON_DEMAND)
    target = Region(device, Mapping([file]), Access.VOLATILE | Access.ON_DEMAND)
    requester, responder = Qp(device), Qp(device)
    join(requester, responder)
    requester.write(source.span(0, 8), target.span(0, 8))
    signal.pause()


class StalledDeletion(Case):
    def test_new_clients_of_other_devices_work(self):
        machine.need_scratch()
        machine.need_program("rping", "rdmacm-utils")
        files = self.own(Filesystem(EXT4_CACHED, self.own(LoopDisk()).path))
        writer = multiprocessing.get_context("fork").Process(
            target=write_into, args=[files.sparse_file(MIB)])
        run("ip", "link", "add", SPARE, "up", "type", "dummy")
        self.addCleanup(run, "ip", "link", "delete", SPARE)
        run("ip", "address", "add", "198.51.100.241/32", "dev", SPARE)
        run("rdma", "link", "add", SPARE, "type", "rxe", "netdev", SPARE)
        wait_until(lambda: can_open(SPARE), "the device's node")

        run("fsfreeze", "--freeze", files.root)
        writer.start()
        self.addCleanup(writer.join)
        self.addCleanup(writer.kill)
        try:
            wait_until(lambda: machine.counter(SPARE, "send_rnr_err"), "the WRITE to stall")
            deletion = Process("rdma", "link", "delete", SPARE)
            wait_until(lambda: not can_open(SPARE), "the deletion to begin")
            self.rping()
            self.assertIsNone(deletion.popen.poll())
        finally:
            run("fsfreeze", "--unfreeze", files.root)
        deletion.finish()

    def rping(self):
        common = ["rping", "-V", "-C", "3", "-a", machine.address(machine.peer_device())]
        with background(*common, "-s") as server:
            server.wait_until(lambda: "LISTEN" in run("rdma", "resource", "show", "cm_id"),
                              "the server to listen")
            run(*common, "-c")
            server.finish()
