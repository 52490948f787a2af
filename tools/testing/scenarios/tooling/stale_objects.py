# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A module is compiled afresh for a kernel that has changed, and only then."""

import os

from harness import build


def test_objects_last_as_long_as_their_kernel(tmp_path):
    disk, source, compiled = tmp_path / "disk", tmp_path / "mem/file.c", tmp_path / "mem/file.o"
    source.parent.mkdir()
    disk.touch()
    build.drop_stale_objects(tmp_path, disk)
    source.touch()
    compiled.touch()
    build.drop_stale_objects(tmp_path, disk)
    assert compiled.exists()
    os.utime(disk, (1, 1))
    build.drop_stale_objects(tmp_path, disk)
    assert source.exists() and not compiled.exists()
