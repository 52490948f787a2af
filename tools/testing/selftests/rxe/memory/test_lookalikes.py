# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Memory that resembles an NVDIMM. The `memory` scenario supplies it all."""

import errno
import mmap
import os
from dataclasses import replace

from pyverbs.pyverbs_error import PyverbsRDMAError

from disk.verdicts import Refusal, VerdictCase
from kselftest import machine
from kselftest.shell import run
from memory.case import MemoryCase
from rig import spare
from rig.dax import Dax
from rig.device import Access, Region
from rig.filesystem import EXT4, EXT4_VIRTIO, Filesystem
from rig.mapping import DAX_ALIGNMENT, MIB, Mapping, Piece
from rig.system import PARAMETERS, setting
from rig.volume import slice_of


class Lookalike(MemoryCase, VerdictCase):
    def find_dax(self, provider):
        return Dax(spare.dax(provider))

    def map(self, *pieces):
        return self.own(Mapping(pieces))

    def test_volatile_device_dax_is_refused(self):
        chunk = self.find_dax(spare.VOLATILE).chunk()
        self.assert_refused("volatile", self.map(chunk))
        self.assert_refused("volatile", self.map(self.dax.chunk(), chunk))
        with setting(PARAMETERS / "trust_memmap", "Y"):
            self.assert_refused("volatile", self.map(chunk))

    def test_memmap_is_granted_only_when_trusted(self):
        chunk = self.find_dax(spare.MEMMAP).chunk()
        self.assert_refused("trust_memmap", self.map(chunk))
        self.assert_refused("trust_memmap", self.map(self.dax.chunk(), chunk))
        with setting(PARAMETERS / "trust_memmap", "Y"):
            self.assert_granted(self.map(chunk))

    def test_virtio_pmem_waits_for_the_hosts_flush(self):
        region = self.durable(self.find_dax(spare.VIRTIO).chunk())
        self.assert_host_flush_is_awaited(region.span(1, 100))

    def test_virtio_pmem_cannot_hide_behind_an_nvdimm(self):
        region = self.durable(self.dax.chunk(), self.find_dax(spare.VIRTIO).chunk())
        self.assert_host_flush_is_awaited(region.span(DAX_ALIGNMENT, 100))

    def test_a_dax_file_without_barriers_is_refused(self):
        files = self.own(Filesystem(replace(EXT4_VIRTIO, options="dax=always,nobarrier")))
        self.assert_verdict(Refusal.NO_BARRIER, files.sparse_file(MIB))

    def test_the_page_cache_of_an_nvdimm_is_refused(self):
        self.assert_refused("RAM", self.map(
            Piece(DAX_ALIGNMENT, spare.disk(spare.NVDIMM), flags=mmap.MAP_PRIVATE)))

    def test_a_dax_file_cannot_be_pinned_whether_private_or_shared(self):
        file = self.own(Filesystem(EXT4)).sparse_file(DAX_ALIGNMENT)
        for piece in file, replace(file, flags=mmap.MAP_PRIVATE):
            with self.assertRaises(PyverbsRDMAError) as refusal:
                self.durable(piece)
            self.assertEqual(refusal.exception.error_code, errno.EOPNOTSUPP)

    def test_an_nvdimm_onlined_as_system_ram_is_refused(self):
        dax = self.find_dax(spare.NVDIMM)
        start = dax.physical_address
        machine.expect_kernel_message(r"^kmem dax\S+ DAX region truncated")
        # Pinning would move a page out of movable memory.
        run("daxctl", "reconfigure-device", "--mode=system-ram",
            "--no-movable", "--force", dax.name)
        mapping = self.map(Piece(32 * MIB))
        self.own(Region(self.target, mapping, Access.VOLATILE))
        page = next(page for page, address in enumerate(mapping.physical_pages())
                    if 0 <= address - start < dax.size)
        self.assert_refused("RAM", mapping, page * mmap.PAGESIZE, mmap.PAGESIZE)


class Unarmed(VerdictCase):
    def test_the_device_mapper_does_not_hide_it(self):
        if not (disk := os.environ.get("RXE_UNARMED_DISK")):
            self.skipTest("RXE_UNARMED_DISK names no disk; the unarmed scenario has one")
        volume = self.own(slice_of(disk, "unarmed", 0, 48 * MIB))
        with self.subTest("its page cache"), setting(PARAMETERS / "disk_flush", "Y"):
            self.assert_verdict(Refusal.UNARMED, Piece(MIB, volume.path))
        self.assert_verdict(Refusal.UNARMED,
                            self.own(Filesystem(EXT4, volume.path)).sparse_file(MIB))
