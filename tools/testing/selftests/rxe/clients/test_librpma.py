# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Debian's librpma. It falls back to a READ where it finds no FLUSH, so the driver must count."""

import ctypes
import mmap
import os
import random
import unittest
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_size_t, c_void_p

from kselftest import machine
from kselftest.waiting import wait_until
from rig.system import PARAMETERS, setting

# From librpma.h.
WRITE_SRC, WRITE_DST, FLUSHABLE_TO_VISIBLE, FLUSHABLE_TO_PERSISTENT = 4, 8, 16, 32
PERSISTENT, VISIBLE = 0, 1
ON_ERROR, ALWAYS = 1, 3
LOCAL_ADDRESS = ESTABLISHED = 0
E_NOSUPP, E_PROVIDER = -100001, -100002
# From infiniband/verbs.h.
WC_SUCCESS, WC_FLUSH, WC_ATOMIC_WRITE = 0, 8, 9

PORT = b"7204"
SIZE = 2 << 20
OFFSET, LENGTH = 4099, 70000


class Completion(ctypes.Structure):
    _fields_ = [("id", ctypes.c_uint64), ("status", c_int), ("opcode", c_int),
                ("rest", ctypes.c_byte * 32)]


class Librpma(unittest.TestCase):
    def setUp(self):
        try:
            self.library = ctypes.CDLL("librpma.so.0")
        except OSError:
            machine.lacks("librpma", "librpma-dev")

    def call(self, name, *arguments):
        self.assertEqual(getattr(self.library, f"rpma_{name}")(*arguments), 0, f"rpma_{name}")

    def get(self, name, *arguments, kind=c_void_p):
        """For the calls that give their result through a last argument."""
        result = kind()
        self.call(name, *arguments, byref(result))
        return result

    def peer(self, device):
        address = machine.address(device).encode()
        return self.get("peer_new", self.get("utils_get_ibv_context", address, LOCAL_ADDRESS))

    def register(self, peer, memory, usage):
        return self.get("mr_reg", peer, byref(ctypes.c_char.from_buffer(memory)),
                        c_size_t(len(memory)), usage)

    def establish(self, request):
        connection = self.get("conn_req_connect", byref(request), None)
        self.assertEqual(self.get("conn_next_event", connection, kind=c_int).value, ESTABLISHED)
        return connection

    def connect(self, client, server):
        address = machine.address(machine.peer_device()).encode()
        listener = self.get("ep_listen", server, address, PORT)
        request = self.get("conn_req_new", client, address, PORT, None)
        pool = ThreadPoolExecutor()
        accepted = pool.submit(lambda: self.establish(self.get("ep_next_conn_req", listener, None)))
        connection = self.establish(request)
        accepted.result()
        return connection

    def allow_persistence(self, connection):
        configuration = self.get("peer_cfg_new")
        self.call("peer_cfg_set_direct_write_to_pmem", configuration, True)
        self.call("conn_apply_remote_peer_cfg", connection, configuration)

    def as_remote(self, region):
        size = self.get("mr_get_descriptor_size", region, kind=c_size_t)
        descriptor = ctypes.create_string_buffer(size.value)
        self.call("mr_get_descriptor", region, descriptor)
        return self.get("mr_remote_from_descriptor", descriptor, size)

    def serve(self, memory, usage):
        """Gives the client's peer, its connection, and the memory as it sees it."""
        client, server = self.peer(machine.device()), self.peer(machine.peer_device())
        target = self.as_remote(self.register(server, memory, WRITE_DST | usage))
        return client, self.connect(client, server), target

    def assert_completes(self, connection, opcode):
        cq, done = self.get("conn_get_cq", connection), Completion()
        wait_until(lambda: not self.library.rpma_cq_get_wc(cq, 1, byref(done), None),
                   "a completion")
        self.assertEqual((done.status, done.opcode), (WC_SUCCESS, opcode))

    def write_and_flush(self, memory, usage, flush_type, counter):
        client, connection, target = self.serve(memory, usage)
        self.allow_persistence(connection)
        data = bytearray(random.randbytes(LENGTH))
        source = self.register(client, data, WRITE_SRC)
        before = machine.counter(machine.peer_device(), counter)

        offset, length = c_size_t(OFFSET), c_size_t(LENGTH)
        self.call("write", connection, target, offset, source, c_size_t(0), length, ON_ERROR, None)
        self.call("flush", connection, target, offset, length, flush_type, ALWAYS, None)
        self.assert_completes(connection, WC_FLUSH)
        self.assertEqual(machine.counter(machine.peer_device(), counter), before + 1)
        self.assertTrue(memory[OFFSET:OFFSET + LENGTH] == data)

    def test_persistent_flush_is_native(self):
        memory = mmap.mmap(os.open(machine.dax(), os.O_RDWR), SIZE)
        self.write_and_flush(memory, FLUSHABLE_TO_PERSISTENT, PERSISTENT, "flush_persistent")

    def test_persistent_flush_on_a_disk_is_native(self):
        memory = mmap.mmap(os.open(machine.disk(), os.O_RDWR), SIZE)
        self.enterContext(setting(PARAMETERS / "disk_flush", "Y"))
        self.write_and_flush(memory, FLUSHABLE_TO_PERSISTENT, PERSISTENT, "flush_syncs")

    def test_a_disk_is_refused_without_disk_flush(self):
        memory = mmap.mmap(os.open(machine.disk(), os.O_RDWR), SIZE)
        self.enterContext(setting(PARAMETERS / "disk_flush", "N"))
        self.assertEqual(self.library.rpma_mr_reg(
            self.peer(machine.peer_device()), byref(ctypes.c_char.from_buffer(memory)),
            c_size_t(SIZE), WRITE_DST | FLUSHABLE_TO_PERSISTENT, byref(c_void_p())), E_PROVIDER)

    def test_persistent_flush_needs_the_peer_configuration(self):
        memory = mmap.mmap(os.open(machine.dax(), os.O_RDWR), SIZE)
        _, connection, target = self.serve(memory, FLUSHABLE_TO_PERSISTENT)
        self.assertEqual(self.library.rpma_flush(connection, target, c_size_t(0), c_size_t(8),
                                                 PERSISTENT, ALWAYS, None), E_NOSUPP)

    def test_atomic_write_is_native(self):
        memory, word = mmap.mmap(-1, SIZE), random.randbytes(8)
        _, connection, target = self.serve(memory, 0)
        self.call("atomic_write", connection, target, c_size_t(8), word, ALWAYS, None)
        self.assert_completes(connection, WC_ATOMIC_WRITE)
        self.assertEqual(memory[8:16], word)

    def test_visibility_flush_is_native(self):
        self.write_and_flush(mmap.mmap(-1, SIZE), FLUSHABLE_TO_VISIBLE, VISIBLE, "flush_global")
