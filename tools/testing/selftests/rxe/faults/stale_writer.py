# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The two ends of the reboot scenario, which tell each other their numbers through files.

    respond|write PEER-ADDRESS FOLDER
"""

import errno
import json
import signal
import sys
from pathlib import Path
from typing import Any

import pyverbs.enums as e
from pyverbs.pyverbs_error import PyverbsRDMAError

from kselftest.waiting import wait_until
from rig.case import Case
from rig.device import Span, gid_of
from rig.qp import PERSISTENT, Qp, Settings

SETTINGS = Settings(timeout=17)


def _publish(file: Path, *numbers: int) -> None:
    if not file.exists():
        file.with_suffix(".new").write_text(json.dumps(numbers))
        file.with_suffix(".new").replace(file)


def _learn(file: Path) -> Any:
    wait_until(file.exists, "the other end")
    return json.loads(file.read_text())


def _reconnects(qp: Qp, peer: str, number: int) -> bool:
    """The RDMA core refuses to connect a QP while the peer does not answer ARP."""
    qp.move_to(e.IBV_QPS_RESET)
    try:
        qp.connect(qp.device.ipv4_gid(), gid_of(peer), number, SETTINGS)
    except PyverbsRDMAError as error:
        if error.error_code != errno.ETIMEDOUT:
            raise
        return False
    return True


def respond(case: Case, qp: Qp, peer: str, folder: Path) -> None:
    """Does the same after each boot; the writer knows only the first boot's numbers."""
    region = case.durable()
    span = region.store(0, bytes(8))
    qp.connect(case.target.ipv4_gid(), gid_of(peer), _learn(folder / "writer")[0], SETTINGS)
    _publish(folder / "responder", qp.number, span.address, span.length, span.rkey)
    # What was refused before the QP was ready shows nothing.
    enough = case.target.counters("bad_packet").total() + 10
    wait_until(lambda: any(region.load(0, 8)) or
               case.target.counters("bad_packet").total() > enough, "the writer")
    print("written" if any(region.load(0, 8)) else "untouched", flush=True)
    signal.pause()


def write(case: Case, qp: Qp, peer: str, folder: Path) -> None:
    """Starts the same request again and again, from the first PSN."""
    source = case.ram().store(0, b"old news")
    _publish(folder / "writer", qp.number)
    number, *target = _learn(folder / "responder")
    while True:
        if not _reconnects(qp, peer, number):
            continue
        qp.write(source, Span(*target))
        qp.flush(Span(*target), PERSISTENT)
        print(*(status.name for status in qp.statuses(2)), flush=True)


if __name__ == "__main__":
    role, address, shared = sys.argv[1:]
    end = Case()
    {"respond": respond, "write": write}[role](end, Qp(end.target), address, Path(shared))
