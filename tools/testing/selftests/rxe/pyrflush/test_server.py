# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A server, its callbacks and its memory, as Python sees them."""

import gc
import queue
import select
import sys
import threading
import weakref

from pyrflush.case import HAVE_RFLUSH, MIB, Case

if HAVE_RFLUSH:
    import rflush

EXITING = """
import sys, threading, time, rflush

def spin(client, message):
    called.set()
    while True:
        time.sleep(0.001)

called, memory, host = threading.Event(), rflush.Memory.ram(4096), sys.argv[1]
servers = [rflush.Server(memory, (host, 0), on_message=spin) for _ in range(2)]
for server in servers:
    threading.Thread(target=server.run, daemon=True).start()
client = rflush.Connection((host, servers[0].port))
client.post_send(b"")
threading.Thread(target=client.receive, daemon=True).start()
called.wait()

class Lingers:
    def __del__(self, sleep=time.sleep):
        sleep(0.5)

sys.lingers = Lingers()
"""


class PyServer(Case):
    def test_each_callback_gets_its_arguments(self):
        events = queue.Queue()
        address = self.serve(max_clients=1, **{
            f"on_{name}": lambda *arguments, name=name: events.put((name, *arguments))
            for name in ("connect", "message", "error", "disconnect")})
        with rflush.Connection(address, source=self.host) as client:
            client.send(b"hello")
            self.assertRaises(rflush.RefusedError, rflush.Connection, address)
            (_, number, peer), message, (_, error) = (events.get() for _ in range(3))
        self.assertEqual((peer.host, message, type(error), events.get()),
                         (self.host, ("message", number, b"hello"), rflush.RefusedError,
                          ("disconnect", number)))
        self.assertFalse(self.server.send(number, b"gone"))

    def test_its_options_take_effect(self):
        self.assertRaises(rflush.NotPersistentError, self.listen, require_persistent=True)
        self.assertRaises(TypeError, self.listen, on_message="not callable")
        self.assertRaises(rflush.RefusedError, rflush.Connection, self.serve(max_message=8))
        self.assertEqual([self.server.offers(placement, rflush.Method.REQUEST)
                          for placement in rflush.Placement], [True, False])

    def test_an_event_loop_can_drive_it(self):
        server = self.listen()
        server.poll()
        connecting = self.in_thread(rflush.Connection, (self.host, server.port))
        select.select([server], [], [])
        while not connecting.done():
            server.poll(0.05)
        self.assertEqual(connecting.result().size, MIB)

    def test_an_exception_in_on_message_reaches_run_and_fails_the_send(self):
        address = self.serve(on_message=lambda client, message: 1 / len(message))
        bystander = self.connect(address)
        self.assertRaises(rflush.RemoteFailureError, self.connect(address).send, b"")
        self.assertRaises(ZeroDivisionError, self.running.result)
        self.in_thread(self.server.run)
        bystander.send(b"fine")

    def test_a_second_exception_in_one_round_is_not_lost(self):
        unraisable = []
        sys.unraisablehook = unraisable.append
        address = self.serve(on_message=lambda *_: 1 / 0, on_error=lambda _: [][0])
        self.connect(address).post_send(b"")
        self.assertRaises(ZeroDivisionError, self.running.result)
        self.assertEqual([one.exc_type for one in unraisable], [IndexError])

    def test_a_callback_cannot_poll(self):
        self.connect(self.serve(on_message=lambda *_: self.server.poll())).post_send(b"")
        self.assertRaisesRegex(RuntimeError, "a callback of the server", self.running.result)

    def test_a_callback_can_close(self):
        self.connect(self.serve(on_message=lambda *_: self.server.close())).post_send(b"")
        self.assertIsNone(self.running.result())
        self.assertRaises(rflush.ClosedError, self.server.run)
        self.memory.close()

    def test_the_callbacks_of_two_servers_can_use_each_other(self):
        servers, both = [], threading.Barrier(2)

        def relay(client, message):
            both.wait()
            servers[message[0]].send(client, message)

        clients = []
        for _ in range(2):
            clients.append(self.connect(self.serve(on_message=relay)))
            servers.append(self.server)
        clients[0].post_send(b"\1")
        clients[1].post_send(b"\0")
        self.assertEqual([client.receive() for client in clients], [b"\0", b"\1"])

    def test_a_cycle_through_a_callback_is_collected(self):
        class Echo(rflush.Server):
            def __init__(self, *arguments):
                super().__init__(*arguments, on_message=self.send)

        with rflush.Memory.ram(MIB) as memory:
            alive = weakref.ref(Echo(memory, (self.host, 0)))
            gc.collect()
            self.assertIsNone(alive())

    def test_python_can_exit_while_daemon_threads_wait(self):
        self.assertEqual(self.python("-c", EXITING, self.host).finish(), "")


class PyMemory(Case):
    def test_a_file_is_mapped_and_persisted(self):
        with rflush.Memory.map(path := self.folder / "file", MIB) as memory:
            self.assertEqual((memory.size, memory.name, memory.why_not_persistent),
                             (MIB, str(path), ""))
            self.assertIn(memory.kind, (rflush.MemoryKind.FILE, rflush.MemoryKind.FILE_COPY))
            memoryview(memory)[-3:] = b"end"
            memory.persist(8)
            self.assertRaises(rflush.OutOfRangeError, memory.persist, MIB, 1)
            self.assertRaises(OSError, rflush.Memory.map, path)
            self.assertEqual(bytes(rflush.Memory.map(path, inspect=True))[-3:], b"end")

    def test_it_stays_open_while_it_is_used(self):
        memory = rflush.Memory.ram(MIB)
        for use in memoryview, rflush.LogReader, self.listen:
            with use(memory):
                self.assertRaises(BufferError, memory.close)
        memory.close()
        for use in memoryview, rflush.LogReader, self.listen, rflush.Memory.persist:
            self.assertRaises(rflush.ClosedError, use, memory)

    def test_a_view_and_a_server_each_keep_it_alive(self):
        view = memoryview(rflush.Memory.ram(MIB))[8:]
        client = self.connect(self.serve())
        del self.memory
        gc.collect()
        view[0] = 1
        client.atomic_write(0, 1)
        self.assertEqual(client.read(0, 1), view[:1])
