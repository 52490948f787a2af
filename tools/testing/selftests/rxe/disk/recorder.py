# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A disk that records, and what it would hold at each mark had the power failed there.

dm-log-writes enters a write in its log only when the disk's cache is next flushed, or if the
write itself bypasses the cache. A mark is entered at once. So the log up to a mark is all
that the disk was told to keep, and no more.
"""

import os
import struct
import tempfile
from collections.abc import Iterator
from typing import IO

from kselftest.shell import run
from rig.mapping import KIB
from rig.volume import Volume

_HEAD, _ENTRY = struct.Struct("<QQQI"), struct.Struct("<QQQQ")
_MAGIC = 0x6a736677736872
_DISCARD, _MARK = 4, 8
_CHUNK = 64 * KIB


def _contents(fd: int, size: int) -> Iterator[tuple[int, bytes]]:
    """What is not zeros in a sparse file."""
    zeros, offset = bytes(_CHUNK), 0
    while offset < size:
        try:
            offset = os.lseek(fd, offset, os.SEEK_DATA)
        except OSError:
            return
        if (data := os.pread(fd, _CHUNK, offset)) != zeros:
            yield offset, data
        offset += _CHUNK


class Recorder:
    """`make` is a command that formats the disk before the recording begins."""

    def __init__(self, data: Volume, log: Volume, make: list[str]) -> None:
        self._log, self._size = log, data.size
        self._writes: list[tuple[int, bytes]] = []
        with self.image() as image:
            if make:
                run(*make, image.name)
            self._writes += _contents(image.fileno(), data.size)
        run("blkdiscard", "--zeroout", "--force", data.path)
        with open(data.path, "r+b") as disk:
            self._apply(disk)
        self.volume = Volume("recorder", data.size, f"log-writes {data.path} {log.path}")

    def _apply(self, file: IO[bytes]) -> None:
        for offset, data in self._writes:
            os.pwrite(file.fileno(), data, offset)

    def mark(self, name: str) -> None:
        self.volume.message(f"mark {name}")

    def close(self) -> None:
        self.volume.close()

    def replay(self) -> Iterator[str]:
        """Once it is closed: stops at each mark, and gives its name."""
        with open(self._log.path, "rb") as log:
            magic, _, count, sector = _HEAD.unpack(log.read(_HEAD.size))
            assert magic == _MAGIC, "nothing was recorded"
            log.seek(sector)
            for _ in range(count):
                entry = log.read(sector)
                start, sectors, flags, length = _ENTRY.unpack_from(entry)
                if flags & _MARK:
                    yield entry[_ENTRY.size:][:length].decode()
                else:
                    data = (bytes if flags & _DISCARD else log.read)(sectors * sector)
                    self._writes.append((start * sector, data))

    def image(self) -> IO[bytes]:
        """A temporary file with the disk's contents as far as they have been replayed."""
        image = tempfile.NamedTemporaryFile(dir="/dev/shm")
        image.truncate(self._size)
        self._apply(image)
        return image
