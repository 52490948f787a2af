# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A connected QP with a completion queue of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import IPv6Address

import pyverbs.enums as e
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ, WC
from pyverbs.mr import MW, MWBindInfo
from pyverbs.qp import QPAttr, QPCap, QPEx, QPInitAttrEx
from pyverbs.wr import SGE, RecvWR

from kselftest.waiting import wait_until
from rig.device import Access, Device, Region, Span

MTU = 1024
UNLIMITED = 7
GLOBAL, PERSISTENT = 1, 2
RANGE, WHOLE_REGION = 0, 1

_OPERATIONS = {e.IBV_QPT_UD: e.IBV_QP_EX_WITH_SEND}
_OPERATIONS[e.IBV_QPT_UC] = e.IBV_QP_EX_WITH_SEND | e.IBV_QP_EX_WITH_RDMA_WRITE
_OPERATIONS[e.IBV_QPT_RC] = (
    _OPERATIONS[e.IBV_QPT_UC] | e.IBV_QP_EX_WITH_RDMA_READ | e.IBV_QP_EX_WITH_BIND_MW |
    e.IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | e.IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |
    e.IBV_QP_EX_WITH_FLUSH | e.IBV_QP_EX_WITH_ATOMIC_WRITE)


class Status(IntEnum):
    """The start of enum ibv_wc_status."""

    SUCCESS = 0
    LOC_LEN_ERR = 1
    LOC_QP_OP_ERR = 2
    LOC_EEC_OP_ERR = 3
    LOC_PROT_ERR = 4
    WR_FLUSH_ERR = 5
    MW_BIND_ERR = 6
    BAD_RESP_ERR = 7
    LOC_ACCESS_ERR = 8
    REM_INV_REQ_ERR = 9
    REM_ACCESS_ERR = 10
    REM_OP_ERR = 11
    RETRY_EXC_ERR = 12
    RNR_RETRY_EXC_ERR = 13


@dataclass(frozen=True)
class Settings:
    psn: int = 0x123456
    timeout: int = 16
    retries: int = 7
    rnr_retries: int = UNLIMITED
    rnr_timer: int = 14
    credits: int = 16
    replay_records: int = 16
    access: Access = Access.REMOTE
    mtu: int = e.IBV_MTU_1024
    traffic_class: int = 0


class Qp:
    def __init__(self, device: Device, depth: int = 64, kind: int = e.IBV_QPT_RC,
                 cq_size: int = 0) -> None:
        self.device = device
        self.cq = CQ(device.context, cq_size or 2 * depth)
        self.qp = QPEx(device.context, QPInitAttrEx(
            qp_type=kind, scq=self.cq, rcq=self.cq, pd=device.pd,
            cap=QPCap(max_send_wr=depth, max_recv_wr=depth),
            send_ops_flags=_OPERATIONS[kind],
            comp_mask=(e.IBV_QP_INIT_ATTR_PD |
                       e.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)))
        self.number: int = self.qp.qp_num
        self._batching = False

    def close(self) -> None:
        self.qp.close()
        self.cq.close()

    def connect(self, local: IPv6Address, remote: IPv6Address, number: int,
                settings: Settings) -> None:
        route = GlobalRoute(dgid=GID(remote.packed.hex(":", 2)), hop_limit=64,
                            sgid_index=self.device.gid_index(local),
                            traffic_class=settings.traffic_class)
        attr = QPAttr(path_mtu=settings.mtu)
        attr.ah_attr = AHAttr(is_global=1, gr=route)
        attr.dest_qp_num = number
        attr.qp_access_flags = settings.access.value
        attr.sq_psn = attr.rq_psn = settings.psn
        attr.timeout = settings.timeout
        attr.retry_cnt = settings.retries
        attr.rnr_retry = settings.rnr_retries
        attr.min_rnr_timer = settings.rnr_timer
        attr.max_rd_atomic = settings.credits
        attr.max_dest_rd_atomic = settings.replay_records
        self.qp.to_rts(attr)

    def move_to(self, state: int) -> None:
        self.qp.modify(QPAttr(qp_state=state), e.IBV_QP_STATE)

    def is_broken(self) -> bool:
        attr, _ = self.qp.query(e.IBV_QP_STATE)
        return bool(attr.qp_state == e.IBV_QPS_ERR)

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Ring one doorbell for all the requests posted inside."""
        if self._batching:
            yield
            return
        self._batching = True
        self.qp.wr_start()
        self.qp.wr_flags = e.IBV_SEND_SIGNALED
        try:
            yield
        finally:
            self._batching = False
            self.qp.wr_complete()

    def receive(self, local: Span) -> None:
        self.qp.post_recv(RecvWR(num_sge=1, sg=[_sge(local)]))

    def send(self, local: Span) -> None:
        with self.batch():
            self.qp.wr_send()
            self.qp.wr_set_sge(_sge(local))

    def write(self, local: Span, remote: Span) -> None:
        with self.batch():
            self.qp.wr_rdma_write(remote.rkey, remote.address)
            self.qp.wr_set_sge(_sge(local))

    def read(self, local: Span, remote: Span) -> None:
        with self.batch():
            self.qp.wr_rdma_read(remote.rkey, remote.address)
            self.qp.wr_set_sge(_sge(local))

    def fetch_add(self, local: Span, remote: Span, addend: int) -> None:
        with self.batch():
            self.qp.wr_atomic_fetch_add(remote.rkey, remote.address, addend)
            self.qp.wr_set_sge(_sge(local))

    def compare_swap(self, local: Span, remote: Span, compare: int,
                     swap: int) -> None:
        with self.batch():
            self.qp.wr_atomic_cmp_swp(remote.rkey, remote.address,
                                      compare, swap)
            self.qp.wr_set_sge(_sge(local))

    def atomic_write(self, remote: Span, data: bytes) -> None:
        with self.batch():
            self.qp.wr_atomic_write(remote.rkey, remote.address, data)

    def flush(self, remote: Span, placement: int = GLOBAL,
              level: int = RANGE) -> None:
        with self.batch():
            self.qp.wr_flush(remote.rkey, remote.address, remote.length,
                             placement, level)

    def bind(self, window: MW, region: Region, span: Span,
             access: Access) -> Span:
        """Post a bind of a type 2 window; return what it will expose."""
        rkey = window.rkey ^ 1
        with self.batch():
            self.qp.wr_bind_mw(window, rkey, MWBindInfo(
                region.mr, span.address, span.length, access.value))
        return Span(span.address, span.length, rkey)

    def poll(self, limit: int = 1024) -> list[WC]:
        return list(self.cq.poll(limit)[1])

    def completions(self, count: int) -> list[WC]:
        found: list[WC] = []

        def have_all() -> bool:
            found.extend(self.poll(count - len(found)))
            return len(found) == count

        wait_until(have_all, f"{count} completions")
        return found

    def statuses(self, count: int = 1) -> list[Status]:
        return [Status(wc.status) for wc in self.completions(count)]


def _sge(span: Span) -> SGE:
    return SGE(span.address, span.length, span.lkey)


def join(first: Qp, second: Qp, settings: Settings = Settings()) -> None:
    for near, far in (first, second), (second, first):
        near.connect(near.device.ipv4_gid(), far.device.ipv4_gid(),
                     far.number, settings)
