# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Memory that resembles an NVDIMM. The `memory` scenario supplies it all."""

import mmap
import struct
import tempfile
from pathlib import Path

from pyverbs.pyverbs_error import PyverbsRDMAError

from kselftest import machine
from kselftest.shell import run
from memory.case import MemoryCase
from oracle.tracing import HOST_FLUSH, WRITE_BACK, Trace
from rig.dax import Dax
from rig.device import Access, Region
from rig.mapping import DAX_ALIGNMENT, MIB, Mapping, Piece
from rig.qp import PERSISTENT
from rig.system import PARAMETERS, setting


def physical_address(address):
    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        pagemap.seek(address // mmap.PAGESIZE * 8)
        (entry,) = struct.unpack("Q", pagemap.read(8))
    return entry % 2**55 * mmap.PAGESIZE


class Lookalike(MemoryCase):
    def find(self, bus, pattern, provider):
        machine.need_scratch()
        for link in sorted(Path(bus).glob(pattern)):
            node = f"/dev/{link.name}"
            if provider in str(link.resolve()) and node != self.dax.path:
                return node
        self.skipTest(f"no spare {pattern} from {provider}")

    def find_dax(self, provider):
        return Dax(self.find("/sys/bus/dax/devices", "dax*", provider))

    def map(self, *pieces):
        return self.own(Mapping(pieces))

    def test_volatile_device_dax_is_refused(self):
        chunk = self.find_dax("hmem").chunk()
        self.assert_refused("volatile", self.map(chunk))
        self.assert_refused("volatile", self.map(self.dax.chunk(), chunk))
        with setting(PARAMETERS / "trust_memmap", "Y"):
            self.assert_refused("volatile", self.map(chunk))

    def test_memmap_is_granted_only_when_trusted(self):
        chunk = self.find_dax("e820").chunk()
        self.assert_refused("trust_memmap", self.map(chunk))
        self.assert_refused("trust_memmap", self.map(self.dax.chunk(), chunk))
        with setting(PARAMETERS / "trust_memmap", "Y"):
            self.assert_granted(self.map(chunk))

    def assert_host_flush_is_awaited(self, span):
        requester, _ = self.pair()
        trace = self.own(Trace(WRITE_BACK, HOST_FLUSH))
        requester.flush(span, PERSISTENT)
        self.assert_succeed(requester)
        trace.mark("completion")
        events = trace.take()
        self.assertEqual([event.name for event in events[-2:]],
                         ["host_flush", "tracing_mark_write"])
        self.assertEqual(events[-2]["error"], 0)

    def test_virtio_pmem_waits_for_the_hosts_flush(self):
        region = self.durable(self.find_dax("virtio").chunk())
        self.assert_host_flush_is_awaited(region.span(1, 100))

    def test_virtio_pmem_cannot_hide_behind_an_nvdimm(self):
        pieces = self.dax.chunk(), self.find_dax("virtio").chunk()
        try:
            region = self.durable(*pieces)
        except PyverbsRDMAError:
            self.assert_refused("virtio", self.map(*pieces))
        else:
            self.assert_host_flush_is_awaited(
                region.span(DAX_ALIGNMENT, 100))

    def test_the_page_cache_of_an_nvdimm_is_refused(self):
        disk = self.find("/sys/class/block", "pmem*", "ACPI0012")
        self.assert_refused("RAM", self.map(
            Piece(DAX_ALIGNMENT, disk, flags=mmap.MAP_PRIVATE)))

    def test_a_dax_file_is_refused_whether_private_or_shared(self):
        disk = self.find("/sys/class/block", "pmem*", "ACPI0012")
        folder = self.enterContext(tempfile.TemporaryDirectory())
        run("mkfs.ext4", "-qF", "-b", "4096", disk)
        run("mount", "-o", "dax=always", disk, folder)
        self.addCleanup(run, "umount", folder)
        file = Path(folder, "log")
        file.write_bytes(bytes(DAX_ALIGNMENT))
        self.assert_refused("RAM", self.map(
            Piece(DAX_ALIGNMENT, str(file), flags=mmap.MAP_PRIVATE)))
        with self.assertRaises(PyverbsRDMAError):
            self.durable(Piece(DAX_ALIGNMENT, str(file)))

    def test_an_nvdimm_onlined_as_system_ram_is_refused(self):
        spare = self.find_dax("ACPI0012")
        start = spare.physical_address
        # Pinning would move a page out of movable memory.
        run("daxctl", "reconfigure-device", "--mode=system-ram",
            "--no-movable", "--force", spare.name)
        mapping = self.map(Piece(32 * MIB))
        self.own(Region(self.target, mapping, Access.VOLATILE))
        offset = next(
            offset for offset in range(0, mapping.size, mmap.PAGESIZE)
            if 0 <= physical_address(mapping.address + offset) - start
            < spare.size)
        self.assert_refused("RAM", mapping, offset, mmap.PAGESIZE)
