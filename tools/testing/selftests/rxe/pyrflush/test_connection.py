# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A connection, its buffers and its failures, as Python sees them."""

import array
import errno
import gc
import mmap
import multiprocessing
import os
import pickle
import random
import select
import signal
import sys
import weakref

from faults.netem import netem
from kselftest import machine
from rig.device import Device
from pyrflush.case import HAVE_RFLUSH, MIB, Case

if HAVE_RFLUSH:
    import rflush


def write_once(address):
    rflush.Connection(address).write(0, b"once")


class PyConnection(Case):
    def test_a_durable_write_is_one_line(self):
        memory = rflush.Memory.map(machine.dax(), 2 * MIB)
        memoryview(memory)[:4] = bytes(4)
        self.in_thread(self.enterContext(rflush.Server(memory, self.host)).run)
        rflush.Connection(self.host).durable_write(0, b"data")
        self.assertEqual(memoryview(memory)[:4], b"data")

    def test_each_operation_has_its_effect(self):
        client = self.connect(self.serve_file(), method=rflush.Method.REQUEST)
        self.assertEqual((client.size, client.read_only, client.method(), client.require()),
                         (MIB, False, rflush.Method.REQUEST, rflush.Method.REQUEST))
        client.write(1, b"a")
        client.flush(1, 1)
        client.atomic_write(8, 0x6362)
        client.commit(24, b"e", word_offset=16, value=0x64)
        client.wait(client.post_durable_write(25, b"f"))
        client.flush_region()
        expected = b"\0a\0\0\0\0\0\0bc\0\0\0\0\0\0d\0\0\0\0\0\0\0ef"
        self.assertEqual(client.read(0, 26), expected)
        self.assertEqual((self.folder / "file").read_bytes()[:26], expected)
        self.assertEqual(client.read(MIB, 0), b"")

    def test_flushes_are_persistent_unless_told(self):
        client = self.connect(self.serve())
        self.assertIsNone(client.method())
        for name, arguments in {"flush": (0, 1), "flush_region": (), "durable_write": (0, b"x"),
                                "commit": (8, b"x", 0, 1), "require": ()}.items():
            with self.subTest(name):
                self.assertRaises(rflush.NotPersistentError, getattr(client, name), *arguments)
                getattr(client, name)(*arguments, placement=rflush.Placement.GLOBAL)

    def test_an_address_has_several_forms(self):
        port = self.serve().port
        host6 = machine.address(machine.peer_device(), 6)
        second = rflush.Endpoint(host6, self.server.listen((host6, 0), read_only=True))
        self.assertEqual(rflush.parse_endpoint(str(second)), second)
        self.assertEqual([self.connect(address).read_only for address in (
            f"{self.host}:{port}", (self.host, port), f"[{host6}]:{second.port}", second)],
            [False, False, True, True])
        for wrong in None, b"host", (self.host,), (self.host, 65536):
            self.assertRaises(TypeError, rflush.Connection, wrong)

    def test_messages_come_back(self):
        client = self.connect(self.serve(on_message=self.echo), max_message=4096)
        self.assertIsNone(client.receive(0))
        self.assertIsNone(client.receive(0.01))
        client.send(b"x" * 4096)
        self.assertEqual(client.receive(), b"x" * 4096)
        client.send(b"")
        self.assertEqual(client.receive(), b"")
        client.send(b"four")
        self.assertRaises(rflush.OutOfRangeError, client.receive_into, bytearray(3))
        self.assertEqual((client.receive_into(room := bytearray(5)), room), (4, b"four\0"))

    def test_the_descriptor_announces_a_ticket(self):
        client = self.connect(self.serve())
        self.server.stop()
        self.running.result()
        ticket = client.post_send(b"unanswered")
        client.progress()
        self.assertFalse(client.done(ticket))
        self.in_thread(self.server.run)
        while not client.done(ticket):
            select.select([client], [], [])
            client.progress()

    def test_a_ticket_belongs_to_its_connection(self):
        address = self.serve()
        ticket, other = self.connect(address).post_write(0, b"x"), self.connect(address)
        self.assertRaises(ValueError, other.wait, ticket)
        self.assertRaises(ValueError, other.done, ticket)

    def test_threads_take_turns(self):
        client = self.connect(self.serve(on_message=self.echo))

        def work(number):
            for turn in range(20):
                client.write(number * 4096, data := bytes([number, turn]) * 2048)
                self.assertEqual(client.read(number * 4096, 4096), data)

        receiving = self.in_thread(client.receive)
        for worker in [self.in_thread(work, number) for number in range(4)]:
            worker.result()
        client.send(b"at last")
        self.assertEqual(receiving.result(), b"at last")

    def test_closing_ends_the_calls_of_other_threads(self):
        client = self.connect(self.serve())

        def write_for_ever():
            while True:
                client.write(0, bytes(65536))

        others = [self.in_thread(client.receive), self.in_thread(write_for_ever)]
        client.read(0, 1)
        client.close()
        client.close()
        self.assertTrue(client.closed)
        for other in others:
            self.assertRaisesRegex(rflush.ClosedError, "connection is closed", other.result)
        self.assertRaises(rflush.ClosedError, client.fileno)

    def test_a_child_leaves_its_parents_connection_alone(self):
        client = self.connect(self.serve())
        registration = client.register_buffer(buffer := bytearray(b"still here"))
        if not (child := os.fork()):
            registration.close()
            inherited = client.closed
            client.close()
            self.server.close()
            os._exit(not inherited)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        client.write(0, buffer)
        self.assertEqual(client.read(0, len(buffer)), buffer)

    def test_a_child_is_told_why_it_cannot_write(self):
        machine.expect_kernel_message("changed security contexts")
        write_once(address := self.serve())
        with multiprocessing.get_context("fork").Pool(1) as pool, \
                self.assertRaisesRegex(PermissionError, "has forked.*'spawn'"):
            pool.apply(write_once, [address])


class PyBuffers(Case):
    def setUp(self):
        super().setUp()
        self.client = self.connect(self.serve())

    def test_any_buffer_is_written_and_filled(self):
        for buffer in (bytearray(8), memoryview(bytearray(12))[2:10], mmap.mmap(-1, 8),
                       array.array("I", [0, 0]), memoryview(bytearray(8)).cast("H", (2, 2)),
                       rflush.Memory.ram(8)):
            with self.subTest(buffer):
                self.client.write(0, data := os.urandom(8))
                self.client.read_into(0, buffer)
                self.client.write(8, buffer)
                self.assertEqual((bytes(buffer), self.client.read(8, 8)), (data, data))

    def test_what_cannot_be_used_is_refused(self):
        self.assertRaises(TypeError, self.client.write, 0, "text")
        self.assertRaises(TypeError, self.client.write, -1, b"x")
        self.assertRaises(BufferError, self.client.write, 0, memoryview(b"gaps")[::2])
        self.assertRaises(BufferError, self.client.read_into, 0, b"constant")
        self.assertRaises(BufferError, self.client.receive_into, b"constant", 0)
        self.assertRaises(BufferError, self.client.register_buffer, b"constant")

    def test_a_posted_buffer_that_is_not_registered_is_free_at_once(self):
        self.client.post_write(0, buffer := bytearray(b"x" * MIB))
        buffer.clear()
        self.client.post_read_into(0, copy := bytearray(MIB))
        self.assertEqual(copy.count(b"x"), MIB)

    def test_a_registered_buffer_keeps_its_size_until_its_reads_have_landed(self):
        memoryview(self.memory)[:] = data = os.urandom(MIB)
        with self.client.register_buffer(buffer := bytearray(MIB)) as registration:
            ticket = self.client.post_read_into(0, buffer)
            self.assertRaises(BufferError, buffer.clear)
        self.assertTrue(registration.closed and self.client.done(ticket) and buffer == data)
        buffer.clear()

    def test_a_registration_keeps_its_buffer_and_its_connection_alive(self):
        buffer, client = mmap.mmap(-1, MIB), rflush.Connection((self.host, self.server.port))
        registration = client.register_buffer(buffer)
        client.post_read_into(0, buffer)
        alive = [weakref.ref(buffer), weakref.ref(client)]
        del buffer, client
        gc.collect()
        self.assertEqual([one() is None for one in alive], [False, False])
        del registration
        self.assertEqual([one() is None for one in alive], [True, True])

    def test_a_registration_outlives_close(self):
        with self.client.register_buffer(buffer := bytearray(MIB)):
            self.client.post_read_into(0, buffer)
            self.client.close()
        buffer.clear()

    def test_no_reference_is_left_behind(self):
        before = sys.getrefcount(buffer := bytearray(8))
        self.client.write(0, buffer)
        self.assertRaises(rflush.OutOfRangeError, self.client.read_into, MIB, buffer)
        self.assertEqual(sys.getrefcount(buffer), before)


class PyFailures(Case):
    def test_each_cause_has_its_class(self):
        address = self.serve(read_only=True)
        client = self.connect(address)
        self.assertRaises(rflush.ReadOnlyError, client.write, 0, b"x")
        self.assertRaises(rflush.OutOfRangeError, client.read, MIB, 1)
        self.assertRaises(rflush.OutOfRangeError, client.read, 0, 1 << 63)
        self.assertRaises(rflush.BadAddressError, rflush.Connection, "host:port")
        self.assertRaises(rflush.NotPersistentError, self.memory.persist)
        self.server.close()
        with self.assertRaisesRegex(rflush.RefusedError, f"cannot connect to {address}") as raised:
            rflush.Connection(address)
        self.assertIsInstance(raised.exception, ConnectionRefusedError)

    def test_an_errno_is_an_os_error(self):
        with self.assertRaisesRegex(FileNotFoundError, "\udcff") as raised:
            rflush.Memory.map(os.fsencode(self.folder) + b"/\xff/file", MIB)
        self.assertEqual(raised.exception.errno, errno.ENOENT)

    def test_a_time_is_a_number_of_seconds(self):
        client = self.connect(self.serve(on_message=self.echo), timeout=float("inf"))
        for wrong in -1, float("nan"):
            self.assertRaises(ValueError, client.receive, wrong)
        client.send(b"soon")
        self.assertEqual(client.receive(float("inf")), b"soon")
        self.server.stop()
        self.running.result()
        self.assertRaises(rflush.TimedOutError, rflush.Connection,
                          (self.host, self.server.port), timeout=0.2)

    def test_a_killed_server_ends_a_wait(self):
        server, address = self.serve_apart()
        client = self.connect(address)
        receiving = self.in_thread(client.receive)
        server.kill()
        self.assertRaises(rflush.PeerLostError, receiving.result)
        with self.assertRaises(rflush.PeerLostError) as raised:
            client.durable_write(0, b"x")
        self.assertEqual(repr(pickle.loads(pickle.dumps(raised.exception))), repr(raised.exception))

    def test_messages_come_before_the_news_of_the_end(self):
        client = self.connect(self.serve(on_message=self.echo))
        client.send(b"last words")
        self.server.close()
        self.assertRaises(rflush.PeerLostError, client.send, b"too late")
        self.assertEqual(client.receive(), b"last words")
        self.assertRaises(rflush.PeerLostError, client.receive)

    def test_ctrl_c_ends_the_waits_that_have_no_end(self):
        client = self.connect(self.serve(on_message=self.echo))
        idle = self.enterContext(rflush.Server(self.memory, (self.host, 0)))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for wait in client.receive, idle.run, lambda: idle.poll(None):
            with self.assertRaises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                wait()
        client.send(b"still open")
        self.assertEqual(client.receive(), b"still open")

    def test_a_lossy_link_loses_nothing(self):
        machine.need_scratch()
        client = self.connect(self.serve_file(on_message=self.echo), retransmit_after=0.1,
                              source=machine.address(machine.device()))
        data = random.randbytes(MIB // 8)
        with netem("loss 3%", Device(machine.device()), Device(machine.peer_device())):
            for offset in range(0, len(data), 16384):
                client.post_durable_write(offset, memoryview(data)[offset:][:16384])
            client.send(b"through")
            self.assertEqual((client.receive(), client.read(0, len(data))), (b"through", data))
