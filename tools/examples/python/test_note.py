# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""note.py under power cuts. In `make shell`:

    export ADDRESS=192.0.2.2 STORE=/mnt/disk/note
    pytest --powercut-device rxe1 tools/examples/python/test_note.py

With BUG=--forget-flush in the environment, each test fails.
"""

import os
import shlex
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import note
import pytest

import rflush
from rflush.pytest_plugin import PowerCut

ADDRESS, STORE, BUG = os.environ["ADDRESS"], os.environ["STORE"], os.environ.get("BUG", "")
SIZE = 1 << 20


@pytest.fixture
def saved(powercut: PowerCut) -> Iterator[rflush.Memory]:
    """Memory that this process serves, to which a note has just been saved."""
    Path(STORE).write_bytes(bytes(SIZE))
    with rflush.Memory.map(STORE) as memory, rflush.Server(memory, (ADDRESS, 0)) as server:
        threading.Thread(target=server.run).start()
        with rflush.Connection((ADDRESS, server.port)) as client:
            note.save(client, b"hello", forget_flush=bool(BUG))
        yield memory


def test_all_is_flushed(powercut: PowerCut, saved: rflush.Memory) -> None:
    powercut.assert_flushed()


def test_a_saved_note_survives_a_cut(powercut: PowerCut, saved: rflush.Memory) -> None:
    powercut.cut()
    assert note.load(saved) == b"hello"


def test_a_cut_at_any_point_leaves_the_whole_note_or_none(powercut: PowerCut,
                                                          tmp_path: Path) -> None:
    store, said = shlex.quote(STORE), shlex.quote(str(tmp_path / "said"))
    program = shlex.join([sys.executable, note.__file__])
    powercut.explore(
        reset=f"head -c {SIZE} /dev/zero >{store}",
        run=f"rdma_flush_server -s {ADDRESS} -m {store} & {program} {ADDRESS} hello {BUG} >{said}",
        check=f"if cmp -s -n8 {store} /dev/zero; then ! grep saved {said}; "
              f"else grep -q hello {store}; fi")
