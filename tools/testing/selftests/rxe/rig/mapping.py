# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Address ranges stitched together from RAM, files and DAX devices."""

import ctypes
import mmap
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
# What one page of page-table entries maps: 2 MiB with pages of 4 KiB.
DAX_ALIGNMENT = mmap.PAGESIZE // 8 * mmap.PAGESIZE

# MAP_SHARED_VALIDATE with MAP_SYNC.
SYNCHRONOUS = 0x80003

MAP_FIXED = 0x10
_MAP_NORESERVE = 0x4000
_MAP_FAILED = ctypes.c_void_p(-1).value

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int,
                       ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def map_range(address: int, size: int, protection: int, flags: int,
              fd: int = -1, offset: int = 0) -> int:
    result: int = _libc.mmap(address, size, protection, flags, fd, offset)
    if result == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def view_of(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


@dataclass(frozen=True)
class Piece:
    """Part of a file or device; without a path, anonymous RAM."""

    size: int
    path: str | None = None
    offset: int = 0
    flags: int = mmap.MAP_SHARED

    def map_at(self, address: int) -> None:
        protection = mmap.PROT_READ | mmap.PROT_WRITE
        if self.path is None:
            map_range(address, self.size, protection,
                      mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED | _MAP_NORESERVE)
            return
        with open(self.path, "r+b", buffering=0) as file:
            map_range(address, self.size, protection, self.flags | MAP_FIXED,
                      file.fileno(), self.offset)


class Mapping:
    """Pieces laid end to end. The same piece may appear many times."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        self.size = sum(piece.size for piece in pieces)
        self._reserved = map_range(0, self.size + DAX_ALIGNMENT, 0,
                                   mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self.address = self._reserved + -self._reserved % DAX_ALIGNMENT
        self.view = view_of(self.address, self.size)
        address = self.address
        for piece in pieces:
            piece.map_at(address)
            address += piece.size

    def physical_pages(self) -> list[int]:
        """The address of each page, which this brings in if it is absent."""
        count = len(self.view[::mmap.PAGESIZE].tobytes())
        with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
            entries = os.pread(pagemap.fileno(), 8 * count, self.address // mmap.PAGESIZE * 8)
        return [entry % 2**55 * mmap.PAGESIZE for entry in struct.unpack(f"{count}Q", entries)]

    def is_present(self) -> bool:
        """Whether the first page is in this process's page tables."""
        with open("/proc/self/pagemap", "rb") as pagemap:
            entry = os.pread(pagemap.fileno(), 8, self.address // mmap.PAGESIZE * 8)
        return bool(int.from_bytes(entry, "little") >> 63)

    def advise(self, advice: int, size: int | None = None) -> None:
        if _libc.madvise(self.address, size or self.size, advice):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def drop_pages(self) -> None:
        """Empty the page table, as reclaim or migration would."""
        self.advise(mmap.MADV_DONTNEED)

    def unmap(self) -> None:
        """The addresses stay reserved, so that nothing else appears there."""
        map_range(self.address, self.size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED)

    def close(self) -> None:
        self.view.release()
        _libc.munmap(self._reserved, self.size + DAX_ALIGNMENT)
