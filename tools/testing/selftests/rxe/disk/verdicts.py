# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Holds the driver, the library and the doctor to one verdict on a medium."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import closing
from enum import IntEnum

from pyverbs.pyverbs_error import PyverbsRDMAError

from kselftest import machine, shell
from rig.case import Case
from rig.device import Access, Region
from rig.mapping import Mapping, Piece

AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


class Refusal(IntEnum):
    """The numbers are an ABI, so they are not read from uapi/rdma/rxe_refusal.h."""

    NONE = 0
    NEEDS_DISK_FLUSH = 5
    UNARMED = 37
    BAD_BLOCKS = 39
    NO_DISK = 41
    NO_BARRIER = 42
    SECOND_DEVICE = 43
    LOOP_FILE = 44
    LOOPBACK = 45
    LOSSY_TABLE = 47
    TRANSIENT_SNAPSHOT = 48
    CACHE_IGNORED = 49


class VerdictCase(Case):
    def program(self, name: str, user: Sequence[str]) -> list[str]:
        """Another user gets a copy, since the build may be out of that user's reach."""
        if not user:
            return [name]
        folder = self.enterContext(tempfile.TemporaryDirectory())
        os.chmod(folder, 0o755)
        return [*user, shutil.copy(str(shutil.which(name)), folder)]

    def driver_verdict(self, piece: Piece, paging: Access) -> int:
        with closing(Mapping([piece])) as mapping:
            try:
                Region(self.target, mapping, Access.DURABLE | paging).close()
            except PyverbsRDMAError:
                return int((self.target.sysfs / "persistent_refusal_code").read_text())
        return Refusal.NONE

    def is_served_as_persistent(self, piece: Piece, user: Sequence[str] = ()) -> bool:
        with shell.background(*self.program("rdma_flush_server", user), "--persistent",
                              "-s", machine.address(machine.peer_device()), "-p", 0,
                              "-m", str(piece.path), "--size", piece.size) as server:
            server.wait_until(lambda: server.popen.poll() is not None
                              or "listening" in server.output(), "the server's verdict")
            self.assertIn(server.popen.poll(), (None, 4), server.output())
            return server.popen.poll() is None

    def doctor_verdict(self, piece: Piece, user: Sequence[str] = ()) -> tuple[bool, int | None]:
        """Whether it is durable by any method, and the code."""
        report = subprocess.run([*self.program("rflush-doctor", user), "--json", str(piece.path)],
                                capture_output=True).stdout
        finding = [one for one in map(json.loads, report.splitlines())
                   if one.get("topic") == piece.path and "durable" in one["text"]][-1]
        return finding["text"].startswith("durable"), finding.get("refusal")

    def assert_verdict(self, refusal: Refusal, piece: Piece, paging: Access = Access.ON_DEMAND,
                       user: Sequence[str] = ()) -> None:
        """Over another driver, the library and the doctor must reach it by themselves."""
        durable = refusal in (Refusal.NONE, Refusal.NEEDS_DISK_FLUSH)
        verdicts: dict[str, object] = {"library": self.is_served_as_persistent(piece, user),
                                       "doctor": self.doctor_verdict(piece, user)}
        right = {"library": durable, "doctor": (durable, refusal.value)}
        if machine.driver() == machine.OURS:
            verdicts["driver"], right["driver"] = self.driver_verdict(piece, paging), refusal.value
        self.assertEqual(verdicts, right)
