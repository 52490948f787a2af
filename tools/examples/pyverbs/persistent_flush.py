#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A WRITE and a persistent FLUSH in plain pyverbs.

    persistent_flush.py server ADDRESS PATH     offer a device-DAX node or a file to one client
    persistent_flush.py client ADDRESS TEXT     store the text at its start, durably

A file must be on a disk, with rdma_rxe's disk_flush=1, or on a DAX filesystem. The two ends tell
each other of their queue pairs over TCP.
"""

import argparse
import ctypes
import ipaddress
import json
import mmap
import os
import socket
import stat
import sys
from typing import Any

from pyverbs import enums
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ, CompChannel
from pyverbs.device import Context, get_device_list
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QPAttr, QPCap, QPEx, QPInitAttrEx
from pyverbs.wr import SGE

SIZE = 2 << 20  # the least of a DAX device that can be mapped
RIGHTS = enums.IBV_ACCESS_REMOTE_WRITE | enums.IBV_ACCESS_FLUSH_PERSISTENT


def open_device(address: str) -> tuple[Context, int]:
    """The device that has this local IP address, and the index of that GID."""
    wanted = ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}")
    for device in get_device_list():
        context = Context(name=device.name.decode())
        for entry in context.query_gid_table(context.query_port(1).gid_tbl_len):
            if (entry.gid_type == enums.IBV_GID_TYPE_ROCE_V2 and
                    ipaddress.IPv6Address(context.query_gid(1, entry.gid_index).gid) == wanted):
                return context, entry.gid_index
    sys.exit(f"no RDMA device has the address {address}")


class End:
    """One end of a reliable connection."""

    def __init__(self, address: str) -> None:
        self.context, self.gid_index = open_device(address)
        self.pd = PD(self.context)
        self.channel = CompChannel(self.context)
        self.cq = CQ(self.context, 2, None, self.channel)
        self.qp = QPEx(self.context, QPInitAttrEx(
            qp_type=enums.IBV_QPT_RC, pd=self.pd, scq=self.cq, rcq=self.cq,
            cap=QPCap(max_send_wr=2),
            comp_mask=enums.IBV_QP_INIT_ATTR_PD | enums.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            send_ops_flags=enums.IBV_QP_EX_WITH_RDMA_WRITE | enums.IBV_QP_EX_WITH_FLUSH))

    def introduce(self, tcp: socket.socket, **more: int) -> None:
        gid = self.context.query_gid(1, self.gid_index).gid
        tcp.sendall(json.dumps({"gid": gid, "qp": self.qp.qp_num, **more}).encode() + b"\n")

    def connect(self, tcp: socket.socket) -> Any:
        """Connect to the peer that introduces itself, and return what it said."""
        peer = json.loads(tcp.makefile().readline())
        attributes = QPAttr()
        attributes.qp_access_flags = RIGHTS
        attributes.dest_qp_num = peer["qp"]
        attributes.path_mtu = enums.IBV_MTU_1024
        attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 1
        attributes.timeout = 18
        attributes.retry_cnt = attributes.rnr_retry = 7
        attributes.ah_attr = AHAttr(is_global=1, gr=GlobalRoute(
            dgid=GID(peer["gid"]), sgid_index=self.gid_index, hop_limit=64))
        self.qp.to_rts(attributes)
        return peer


def serve(address: str, port: int, path: str) -> None:
    rights = RIGHTS | enums.IBV_ACCESS_LOCAL_WRITE
    with open(path, "r+b") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            rights |= enums.IBV_ACCESS_ON_DEMAND
        memory = mmap.mmap(file.fileno(), SIZE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    end = End(address)
    # The driver refuses this if the memory would not survive a power cut.
    region = MR(end.pd, SIZE, rights, address=start)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.create_server((address, port), family=family) as listener:
        print("listening", flush=True)
        with listener.accept()[0] as tcp:
            end.connect(tcp)
            end.introduce(tcp, address=start, rkey=region.rkey)
            tcp.recv(1)  # The server has no part in the WRITE or the FLUSH. It waits for the end.


def store(address: str, port: int, text: str) -> None:
    data = text.encode()
    with socket.create_connection((address, port)) as tcp:
        end = End(tcp.getsockname()[0])
        end.introduce(tcp)
        server = end.connect(tcp)
        source = MR(end.pd, len(data), 0)
        source.write(data, len(data))

        end.cq.req_notify()
        end.qp.wr_start()
        end.qp.wr_flags = 0
        end.qp.wr_rdma_write(server["rkey"], server["address"])
        end.qp.wr_set_sge(SGE(source.buf, len(data), source.lkey))
        end.qp.wr_flags = enums.IBV_SEND_SIGNALED
        end.qp.wr_flush(server["rkey"], server["address"], len(data),
                        enums.IBV_FLUSH_PERSISTENT, enums.IBV_FLUSH_RANGE)
        end.qp.wr_complete()

        end.channel.get_cq_event(end.cq)
        end.cq.ack_events(1)
        _, [completion] = end.cq.poll()
        if completion.status != enums.IBV_WC_SUCCESS:
            sys.exit(f"not durable:\n{completion}")
        print(f"{len(data)} bytes are durable")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("role", choices=["server", "client"])
    parser.add_argument("address", help="the server's IP address")
    parser.add_argument("what", metavar="PATH|TEXT", help="a file must have 2 MiB or more")
    parser.add_argument("--port", type=int, default=18515, help="for TCP (default: %(default)s)")
    arguments = parser.parse_args()
    role = serve if arguments.role == "server" else store
    role(arguments.address, arguments.port, arguments.what)
