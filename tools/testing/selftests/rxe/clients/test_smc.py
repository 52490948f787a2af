# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""SMC-R: a TCP socket whose stream travels as RDMA WRITEs."""

import ctypes
import os
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from clients import netlink
from clients.consumer import Consumer
from kselftest import machine

AF_SMC = 43
# From linux/smc.h.
ADD_UEID, UEID_ENTRY = 10, 1
ADD_PNETID, PNETID, NETDEV, DEVICE = 2, 1, 2, 3
SIZE = 2 << 20


class Smc(Consumer):
    def setUp(self):
        super().setUp()
        machine.expect_kernel_message(r"^smc: ")
        if subprocess.run(["modinfo", "smc"], capture_output=True).returncode:
            self.skipTest("this kernel was built without CONFIG_SMC")
        self.load("smc")
        # Only version 2 of the protocol runs on RoCEv2, and only between hosts that share a name.
        netlink.request("SMC_GEN_NETLINK", ADD_UEID, {UEID_ENTRY: "RXE-SELFTEST".ljust(32)})
        # On 6.1, SMC does not ask the core which device a netdev has.
        for number, name in enumerate({machine.device(), machine.peer_device()}):
            netlink.request("SMC_PNETID", ADD_PNETID,
                            {PNETID: f"NET{number}", NETDEV: machine.netdev(name), DEVICE: name})

    def smc_socket(self):
        fd = ctypes.CDLL(None, use_errno=True).socket(AF_SMC, socket.SOCK_STREAM, 0)
        self.assertGreaterEqual(fd, 0, os.strerror(ctypes.get_errno()))
        # It takes IPv4 addresses, which Python does not know of this family.
        return self.enterContext(socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, fd))

    def test_a_stream_arrives_in_both_directions(self):
        listener, client = self.smc_socket(), self.smc_socket()
        listener.bind((self.there, 0))
        listener.listen()
        client.connect(listener.getsockname())
        server = self.enterContext(listener.accept()[0])
        with self.over_rdma(2 * SIZE), ThreadPoolExecutor() as pool:
            for sender, receiver in ((client, server), (server, client)):
                # Short writes go inline.
                for size in (1, 100, SIZE):
                    data = random.randbytes(size)
                    sent = pool.submit(sender.sendall, data)
                    self.assertTrue(receiver.recv(size, socket.MSG_WAITALL) == data)
                    sent.result()
