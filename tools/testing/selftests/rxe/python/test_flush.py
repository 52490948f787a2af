# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A persistent FLUSH through pyverbs, which rdma-core's tests only ever see refused."""

import ctypes
import errno
import importlib.util
import mmap
import os
import unittest

from kselftest import machine
from kselftest.waiting import wait_until

if HAVE_PYVERBS := importlib.util.find_spec("pyverbs"):
    from pyverbs import enums
    from pyverbs.addr import AHAttr, GlobalRoute
    from pyverbs.cq import CQ
    from pyverbs.device import Context
    from pyverbs.mr import MR
    from pyverbs.pd import PD
    from pyverbs.pyverbs_error import PyverbsRDMAError
    from pyverbs.qp import QPAttr, QPCap, QPEx, QPInitAttrEx
    from pyverbs.wr import SGE

DAX_ALIGNMENT = 2 << 20
RECORD = bytes(range(256)) * 20


def persistent_rights():
    return (enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE
            | enums.IBV_ACCESS_FLUSH_PERSISTENT)


class End:
    def __init__(self, device):
        self.context = Context(name=device)
        self.gid_index = machine.gid(device)[0]
        self.pd = PD(self.context)
        self.cq = CQ(self.context, 4)
        self.qp = QPEx(self.context, QPInitAttrEx(
            qp_type=enums.IBV_QPT_RC, pd=self.pd, scq=self.cq, rcq=self.cq,
            cap=QPCap(max_send_wr=4),
            comp_mask=enums.IBV_QP_INIT_ATTR_PD | enums.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            send_ops_flags=enums.IBV_QP_EX_WITH_RDMA_WRITE | enums.IBV_QP_EX_WITH_FLUSH))

    def connect(self, peer):
        attributes = QPAttr()
        attributes.qp_access_flags = persistent_rights()
        attributes.dest_qp_num = peer.qp.qp_num
        attributes.path_mtu = enums.IBV_MTU_1024
        attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 1
        attributes.timeout = 18
        attributes.retry_cnt = attributes.rnr_retry = 7
        attributes.ah_attr = AHAttr(is_global=1, gr=GlobalRoute(
            dgid=peer.context.query_gid(1, peer.gid_index), sgid_index=self.gid_index))
        self.qp.to_rts(attributes)

    def completion(self):
        found = []
        wait_until(lambda: found.extend(self.cq.poll()[1]) or found, "a completion")
        return found[0]


class PersistentFlush(unittest.TestCase):
    def setUp(self):
        if not HAVE_PYVERBS:
            machine.lacks("pyverbs", "python3-pyverbs")
        self.client, self.server = End(machine.device()), End(machine.peer_device())
        self.client.connect(self.server)
        self.server.connect(self.client)

    def write_and_flush(self, level):
        node = os.open(machine.dax(), os.O_RDWR)
        pmem = mmap.mmap(node, DAX_ALIGNMENT)
        pmem[:len(RECORD)] = bytes(len(RECORD))
        address = ctypes.addressof(ctypes.c_char.from_buffer(pmem))
        target = MR(self.server.pd, DAX_ALIGNMENT, persistent_rights(), address=address)
        source = MR(self.client.pd, len(RECORD), 0)
        source.write(RECORD, len(RECORD))

        qp = self.client.qp
        qp.wr_start()
        qp.wr_flags = 0
        qp.wr_rdma_write(target.rkey, address)
        qp.wr_set_sge(SGE(source.buf, len(RECORD), source.lkey))
        qp.wr_flags = enums.IBV_SEND_SIGNALED
        qp.wr_flush(target.rkey, address, len(RECORD), enums.IBV_FLUSH_PERSISTENT, level)
        qp.wr_complete()

        done = self.client.completion()
        self.assertEqual((done.status, done.opcode), (enums.IBV_WC_SUCCESS, enums.IBV_WC_FLUSH))
        self.assertEqual(mmap.mmap(node, DAX_ALIGNMENT)[:len(RECORD)], RECORD)

    def test_range_on_dax(self):
        self.write_and_flush(enums.IBV_FLUSH_RANGE)

    def test_whole_region_on_dax(self):
        self.write_and_flush(enums.IBV_FLUSH_MR)

    def test_ram_is_refused(self):
        with self.assertRaises(PyverbsRDMAError) as refusal:
            MR(self.server.pd, len(RECORD), persistent_rights())
        self.assertEqual(refusal.exception.error_code, errno.EINVAL)
