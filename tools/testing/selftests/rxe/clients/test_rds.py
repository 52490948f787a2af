# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""RDS, which posts a message as a chain of 4 KiB fragments, and offers RDMA to its users."""

import contextlib
import ctypes
import mmap
import os
import random
import socket
import struct
import time

from clients.consumer import Consumer
from faults.test_unload import unloaded
from kselftest import machine, shell
from kselftest.waiting import wait_until
from rig.system import one_cpu

# From linux/rds.h and asm/socket.h.
RDS_FREE_MR, SO_RDS_TRANSPORT, RDS_TRANS_IB = 3, 8, 0
CMSG_RDMA_ARGS, CMSG_RDMA_DEST, CMSG_RDMA_MAP, CMSG_RDMA_STATUS = 1, 2, 3, 4
RDMA_WRITE, RDMA_FENCE, RDMA_INVALIDATE, RDMA_NOTIFY_ME = 0x1, 0x2, 0x4, 0x20
SO_SNDBUFFORCE, SO_RCVBUFFORCE = 32, 33
LARGEST = 1 << 20
NETDEV, DEVICE = "rds0", "rxe_rds"
ADDRESSES = "203.0.113.1", "203.0.113.2"


def address_of(buffer):
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def exists(device):
    return (machine.DEVICES / device).exists()


def is_connected():
    return "type RC state RTS" in shell.run("rdma", "resource", "show", "qp", "link", DEVICE)


class Rds(Consumer):
    """It keeps its connections for ever, so these tests give it a device that they can remove."""

    def setUp(self):
        super().setUp()
        if os.path.exists("/proc/lockdep"):
            self.skipTest("any RDS connection trips lockdep, on rds_trans_sem, and so turns it off")
        machine.expect_kernel_message(r"^RDS(/IB|/RDMA)?: ")
        # On 7.3, RDS leaks its connections if it is unloaded before their device has gone.
        self.load("rds_rdma")
        self.until_removed = self.enterContext(contextlib.ExitStack())
        self.add_device(DEVICE, NETDEV)
        for address in ADDRESSES:
            shell.run("ip", "address", "add", address, "dev", NETDEV)
        self.addCleanup(self.prevent_reconnection)
        wait_until(lambda: shell.run("ibv_devinfo", "-v", "-d", DEVICE).count("::ffff:") == 2,
                   "the GIDs")
        self.client, self.server = map(self.bind, ADDRESSES)

    def add_device(self, name, netdev):
        shell.run("ip", "link", "add", netdev, "up", "type", "dummy")
        self.addCleanup(shell.run, "ip", "link", "delete", netdev)
        shell.run("rdma", "link", "add", name, "type", "rxe", "netdev", netdev)
        self.addCleanup(lambda: exists(name) and shell.run("rdma", "link", "delete", name))

    @staticmethod
    def prevent_reconnection():
        """The core's rdma_resolve_addr() warns if it races with the removal of any device."""
        shell.run("ip", "-4", "address", "flush", "dev", NETDEV)

    def prevent_lost_wake_up(self):
        """RDS wakes a closing connection just before it counts a region's last request as done.

        On another CPU the connection may look in between. On 6.1 it then sleeps for ever.
        """
        self.until_removed.enter_context(one_cpu())

    def bind(self, address):
        end = self.enterContext(socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET))
        end.setsockopt(socket.SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB)
        for option in (SO_SNDBUFFORCE, SO_RCVBUFFORCE):
            end.setsockopt(socket.SOL_SOCKET, option, 4 * LARGEST)
        end.bind((address, 0))
        end.settimeout(90)
        return end

    def echo(self, size):
        data = random.randbytes(size)
        for sender, receiver in ((self.client, self.server), (self.server, self.client)):
            sender.sendto(data, receiver.getsockname())
            self.assertTrue(receiver.recv(LARGEST + 1) == data, f"{size} bytes")

    def test_messages_of_many_fragments_arrive(self):
        for size in (1, 4096, 4097, 8193, 100000, LARGEST):
            self.echo(size)
        self.assertGreater(machine.counter(DEVICE, "rcvd_bytes"), 2 * LARGEST)

    @staticmethod
    def control_message(end, wanted):
        while True:
            for _, kind, content in end.recvmsg(1, 256)[1]:
                if kind == wanted:
                    return content

    def transfer(self, cookie, buffer, flags):
        vector = ctypes.create_string_buffer(struct.pack("QQ", address_of(buffer), len(buffer)))
        request = cookie + struct.pack("6Q", 0, len(buffer), address_of(vector), 1,
                                       flags | RDMA_FENCE | RDMA_NOTIFY_ME, 7)
        self.server.sendmsg([b"."], [(socket.SOL_RDS, CMSG_RDMA_ARGS, request)], 0,
                            self.client.getsockname())
        status = self.control_message(self.server, CMSG_RDMA_STATUS)
        self.assertEqual(struct.unpack_from("Qi", status), (7, 0))
        self.client.recv(1)

    def offer(self, buffer):
        """Returns the cookie by which the server can name the client's buffer."""
        self.echo(1)
        self.addCleanup(self.prevent_lost_wake_up)
        region = struct.pack("4Q", address_of(buffer), len(buffer), 0, 0)
        self.client.sendmsg([b"."], [(socket.SOL_RDS, CMSG_RDMA_MAP, region)], 0,
                            self.server.getsockname())
        return self.control_message(self.server, CMSG_RDMA_DEST)

    def test_rdma_writes_and_reads_a_users_memory(self):
        size = 200000
        offered = memoryview(mmap.mmap(-1, size + 100))[100:]
        written, read = bytearray(random.randbytes(size)), bytearray(size)
        cookie = self.offer(offered)
        self.transfer(cookie, written, RDMA_WRITE)
        self.assertTrue(offered == written)
        self.transfer(cookie, read, 0)
        self.assertTrue(read == written)

    def test_the_driver_unloads_under_a_live_connection(self):
        self.echo(1)
        self.prevent_reconnection()
        self.assertTrue(is_connected())
        with unloaded():
            self.assertFalse(machine.MODULE.exists())

    def test_a_device_outlives_the_worker_that_frees_its_pd(self):
        """Before 7.3 RDS has one worker, which a closing connection holds until its regions go."""
        machine.expect_kernel_message("waiting for a kernel consumer")
        self.add_device("rxe_idle", "rds1")
        cookie = self.offer(mmap.mmap(-1, 8192))
        self.prevent_reconnection()
        self.prevent_lost_wake_up()
        with shell.background("rdma", "link", "delete", DEVICE) as busy:
            time.sleep(2)
            with shell.background("rdma", "link", "delete", "rxe_idle") as idle:
                try:
                    wait_until(lambda: not exists("rxe_idle"), "the idle device to go", 30)
                    time.sleep(1)
                finally:
                    self.client.setsockopt(socket.SOL_RDS, RDS_FREE_MR,
                                           cookie + struct.pack("Q", RDMA_INVALIDATE))
                    self.client.close()
                    self.server.close()
                idle.finish()
            busy.finish()
