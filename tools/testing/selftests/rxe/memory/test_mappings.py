# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Every kind of memory that a process can map either works or gives an error."""

import ctypes
import fcntl
import mmap
import os
import socket
import struct
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import SkipTest

from pyverbs.pyverbs_error import PyverbsRDMAError

from kselftest import machine
from oracle.tracing import Trace
from rig.case import Case
from rig.device import Access, Region
from rig.filesystem import EXT4_CACHED, Filesystem, LoopDisk
from rig.mapping import DAX_ALIGNMENT, MAP_FIXED, MIB, Mapping, Piece, map_range
from rig.qp import Status
from rig.system import setting

LAZY = Access.VOLATILE | Access.ON_DEMAND
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
ANONYMOUS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
MAP_HUGETLB, MADV_PAGEOUT = 0x40000, 21
# The system calls' numbers on x86-64, and elsewhere.
USERFAULTFD, MEMFD_SECRET = 323 if os.uname().machine == "x86_64" else 282, 447
UFFDIO_API, UFFDIO_REGISTER = 0xc018aa3f, 0xc020aa00
SOL_PACKET, PACKET_RX_RING = 263, 5
# How it is registered, and whether it is put in place only afterwards.
WAYS = [(Access.VOLATILE, False), (LAZY, False), (LAZY, True)]


class Kinds(Case):
    """`works` and `refused` map one kind, in each of the ways that it can get into a region."""

    def descriptor(self, name, *call):
        fd = ctypes.CDLL(None, use_errno=True).syscall(*call)
        if fd < 0:
            raise SkipTest(f"this kernel offers no {name}: {os.strerror(ctypes.get_errno())}")
        self.addCleanup(os.close, fd)
        return fd

    def outcomes(self, size, place, ways=WAYS):
        """For each way: whether a WRITE and a READ succeeded, with the right bytes."""
        found = set()
        local = self.ram(device=self.initiator)
        for access, later in ways:
            mapping = self.own(Mapping([Piece(size)]))
            try:
                if not later:
                    place(mapping.address)
                region = self.own(Region(self.target, mapping, access))
            except PyverbsRDMAError:
                found.add("not registered")
                continue
            if later:
                self.transfer(region, local)
                place(mapping.address)
            found.add(self.transfer(region, local))
            region.close()
            mapping.unmap()
        return found

    def transfer(self, region, local):
        data = self.random.randbytes(64)
        span = region.span(2048, len(data))
        (writer, _), (reader, _) = self.pair(), self.pair()
        writer.write(local.store(0, data), span)
        written = writer.statuses()[0]
        reader.read(local.span(64, len(data)), span)
        read = reader.statuses()[0]
        if written == Status.SUCCESS:
            self.assertEqual((local.load(64, 64), region.load(2048, 64)), (data, data))
        return written, read

    def mapper(self, size, flags, fd=-1, protection=READ_WRITE, offset=0):
        return size, lambda at: map_range(at, size, protection, flags | MAP_FIXED, fd, offset)

    def works(self, size, place):
        self.assertEqual(self.outcomes(size, place), {(Status.SUCCESS, Status.SUCCESS)})

    def refused(self, size, place, read=Status.REM_ACCESS_ERR):
        self.assertEqual(self.outcomes(size, place),
                         {"not registered", (Status.REM_ACCESS_ERR, read)})

    def test_secret_memory_is_refused(self):
        fd = self.descriptor("secret memory", MEMFD_SECRET, 0)
        os.ftruncate(fd, mmap.PAGESIZE)
        self.refused(*self.mapper(mmap.PAGESIZE, mmap.MAP_SHARED, fd))

    def test_memory_without_rights_is_refused(self):
        self.refused(*self.mapper(mmap.PAGESIZE, ANONYMOUS, protection=0))

    def test_read_only_memory_can_only_be_read(self):
        self.refused(*self.mapper(mmap.PAGESIZE, ANONYMOUS, protection=mmap.PROT_READ),
                     read=Status.SUCCESS)

    def test_memory_past_the_end_of_a_file_is_refused(self):
        file = self.enterContext(tempfile.TemporaryFile())
        self.refused(*self.mapper(mmap.PAGESIZE, mmap.MAP_SHARED, file.fileno()))

    def test_a_devices_registers_are_refused(self):
        machine.need_scratch()
        for bar in sorted(Path("/sys/bus/pci/devices").glob("*/resource[0-5]")):
            fd = os.open(bar, os.O_RDWR)
            self.addCleanup(os.close, fd)
            try:
                mmap.mmap(fd, mmap.PAGESIZE).close()
            except (OSError, ValueError):
                continue
            return self.refused(*self.mapper(mmap.PAGESIZE, mmap.MAP_SHARED, fd))
        raise SkipTest("no PCI device lets its registers be mapped")

    def test_memory_that_a_handler_would_supply_is_refused(self):
        fd = self.descriptor("userfaultfd", USERFAULTFD, 0)
        fcntl.ioctl(fd, UFFDIO_API, struct.pack("3Q", 0xaa, 0, 0))

        def place(address):
            Piece(mmap.PAGESIZE).map_at(address)
            fcntl.ioctl(fd, UFFDIO_REGISTER, struct.pack("4Q", address, mmap.PAGESIZE, 1, 0))

        # Pinning would wait for the handler, as the process itself would.
        self.assertEqual(self.outcomes(mmap.PAGESIZE, place, WAYS[1:]),
                         {(Status.REM_ACCESS_ERR,) * 2})

    def test_shared_anonymous_memory_works(self):
        self.works(*self.mapper(mmap.PAGESIZE, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS))

    def test_a_private_copy_of_a_file_works(self):
        file = self.enterContext(tempfile.TemporaryFile())
        file.truncate(mmap.PAGESIZE)
        self.works(*self.mapper(mmap.PAGESIZE, mmap.MAP_PRIVATE, file.fileno()))
        self.assertEqual(file.read(), bytes(mmap.PAGESIZE))

    def test_huge_pages_work(self):
        machine.need_scratch()
        self.enterContext(setting(Path("/proc/sys/vm/nr_hugepages"), "2"))
        self.works(*self.mapper(DAX_ALIGNMENT, ANONYMOUS | MAP_HUGETLB))

    def test_pages_that_the_kernel_lends_work(self):
        machine.need_scratch()
        idle = self.enterContext(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        idle.setsockopt(SOL_PACKET, PACKET_RX_RING, struct.pack("4I", *[mmap.PAGESIZE, 1] * 2))
        self.works(*self.mapper(mmap.PAGESIZE, mmap.MAP_SHARED, idle.fileno()))


class Dirtying(Case):
    def write(self, region, data):
        requester, _ = self.pair()
        requester.write(self.ram(device=self.initiator).store(0, data), region.span(0, len(data)))
        self.assert_succeed(requester)

    def test_reclaim_keeps_a_write_that_the_page_table_never_saw(self):
        region = self.ram(access=LAZY)
        region.store(0, b"old")
        region.mapping.advise(mmap.MADV_FREE)
        self.write(region, b"new")
        region.mapping.advise(MADV_PAGEOUT)
        self.assertEqual(region.load(0, 3), b"new")

    def test_a_files_page_is_dirtied_by_its_write_fault_alone(self):
        """Anything later could meet a page that truncation or write-back has taken."""
        files = self.own(Filesystem(EXT4_CACHED, self.own(LoopDisk()).path))
        file = files.sparse_file(MIB)
        with closing(Mapping([file])) as mapping:
            with closing(Region(self.target, mapping, LAZY)) as region:
                self.write(region, b"first")
                os.sync()
                self.write(region, b"again")
                trace = self.own(Trace("p:{group}/dirty ext4_dirty_folio"))
            self.assertEqual(trace.take(), [])
        files.remount()
        self.assertEqual(Path(file.path).read_bytes()[:5], b"again")
