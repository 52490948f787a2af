# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Known bad blocks. An emulated NVDIMM cannot clear one, so each test spoils a part of its own."""

import json
import os
import subprocess
import time
from pathlib import Path

from disk.verdicts import Refusal, VerdictCase
from kselftest import machine, shell
from kselftest.waiting import wait_until
from rig import spare
from rig.dax import Dax
from rig.device import Access
from rig.filesystem import EXT4_MAP_SYNC, Filesystem
from rig.mapping import DAX_ALIGNMENT, MIB, Piece
from rig.qp import PERSISTENT, Status

INJECTOR = Path("/sys/kernel/debug/mce-inject")
# A valid, uncorrected error of a memory read, in both Intel's and AMD's terms.
STATUS = 0xbc << 56 | 8 << 16 | 0x9f
# The address is physical, and stands for 512 bytes.
MISC = 2 << 6 | 9
# The driver reads the list five times a second.
NOTICE_SECONDS = 1


def bad_block_lists():
    return [file.read_text() for file in Path("/sys/bus/nd/devices").glob("region*/badblocks")]


class BadBlock(VerdictCase):
    def setUp(self):
        if os.environ.get("RXE_SPOIL_NVDIMMS") != "1":
            self.skipTest("leaves bad blocks until a reboot; the media scenario runs it")
        self.device = Dax(spare.dax(spare.NVDIMM))

    def spoil(self, address):
        """Logs a machine check, which puts the block on the list and leaves its page alone."""
        machine.expect_kernel_message("Hardware Error|mce")
        shell.run("modprobe", "mce-inject")
        before = bad_block_lists()
        for name, value in (("flags", "sw"), ("status", hex(STATUS)), ("misc", hex(MISC)),
                            ("addr", hex(address)), ("bank", "4")):
            (INJECTOR / name).write_text(f"{value}\n")
        wait_until(lambda: bad_block_lists() != before, "the bad block")

    def spoil_chunk(self, index):
        self.spoil(self.device.physical_address + index * DAX_ALIGNMENT + 8192)

    def write_and_flush(self, region):
        requester, _ = self.pair()
        span = region.span(8192, 8)
        requester.write(self.ram(device=self.initiator).span(0, 8), span)
        requester.flush(span, PERSISTENT)
        return requester.statuses(2)[1]

    def test_only_a_range_with_one_is_refused(self):
        self.spoil_chunk(4)
        self.assert_verdict(Refusal.BAD_BLOCKS, Piece(5 * DAX_ALIGNMENT, self.device.path),
                            Access(0))
        for index in 3, 5:
            self.assertEqual(self.write_and_flush(self.durable(self.device.chunk(index))),
                             Status.SUCCESS)

    def test_a_flush_of_an_on_demand_region_fails(self):
        self.spoil_chunk(6)
        region = self.durable(self.device.chunk(6), access=Access.DURABLE | Access.ON_DEMAND)
        self.assertEqual(self.write_and_flush(region), Status.REM_OP_ERR)

    def test_a_flush_fails_once_a_block_has_gone_bad(self):
        region, neighbour = self.durable(self.device.chunk(8)), self.durable(self.device.chunk(9))
        self.assertEqual(self.write_and_flush(region), Status.SUCCESS)
        self.spoil_chunk(8)
        time.sleep(NOTICE_SECONDS)
        self.assertEqual(self.write_and_flush(region), Status.REM_OP_ERR)
        self.assertEqual(self.write_and_flush(neighbour), Status.SUCCESS)

    def test_a_flush_fails_once_a_mapped_block_of_a_file_has_gone_bad(self):
        files = Filesystem(EXT4_MAP_SYNC)
        self.addCleanup(files.unmount)
        region = self.durable(files.sparse_file(MIB), access=Access.DURABLE | Access.ON_DEMAND)
        self.assertEqual(self.write_and_flush(region), Status.SUCCESS)
        self.spoil(region.mapping.physical_pages()[2])
        time.sleep(NOTICE_SECONDS)
        # If the page has been written back meanwhile, the WRITE has to fault it in, and fails.
        self.assertIn(self.write_and_flush(region), (Status.REM_OP_ERR, Status.WR_FLUSH_ERR))

    def test_a_flush_by_request_fails_once_a_block_has_gone_bad(self):
        with shell.background("rdma_flush_server", "-s", machine.address(machine.peer_device()),
                              "-p", 0, "--json", "-m", machine.dax(), "--size", "2M") as server:
            server.wait_until(lambda: "\n" in server.output(), "the server")
            put = ["rdma_flush_client", "-s", json.loads(server.output())["address"],
                   "put", "-", "--force", "--method", "request"]
            self.assertEqual(subprocess.run(put, input=b"data").returncode, 0)
            self.spoil(self.dax.physical_address)
            self.assertNotEqual(subprocess.run(put, input=b"data").returncode, 0)
            server.wait_until(lambda: "has gone bad" in server.output(), "the server to say why")
