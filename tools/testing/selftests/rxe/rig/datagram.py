# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A UD QP."""

import pyverbs.enums as e
from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.qp import QPAttr
from pyverbs.wr import SGE

from rig.device import Device, Span
from rig.qp import Qp

QKEY = 0x1234
GRH = 40


class Datagrams(Qp):
    def __init__(self, device: Device, depth: int = 64) -> None:
        super().__init__(device, depth, e.IBV_QPT_UD)
        attr = QPAttr()
        attr.qkey = QKEY
        self.qp.to_rts(attr)

    def handle_for(self, other: Device, owner: Device | None = None) -> AH:
        route = GlobalRoute(dgid=GID(other.ipv4_gid().packed.hex(":", 2)), hop_limit=64,
                            sgid_index=self.device.gid_index(self.device.ipv4_gid()))
        return AH((owner or self.device).pd, attr=AHAttr(is_global=1, gr=route))

    def aim(self, other: Qp, qkey: int = QKEY, handle: AH | None = None) -> None:
        self._address = handle or self.handle_for(other.device), other.number, qkey

    def send(self, local: Span) -> None:
        with self.batch():
            self.qp.wr_send()
            self.qp.wr_set_ud_addr(*self._address)
            self.qp.wr_set_sge(SGE(local.address, local.length, local.lkey))
