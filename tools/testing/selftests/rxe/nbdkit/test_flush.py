# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What NBD's flush and FUA make durable, and at what cost."""

import os

import nbd
from faults.netem import netem
from kselftest import machine
from kselftest.waiting import wait_until
from nbdkit.case import MIB, Case, finish, kill
from rig.device import Device
from rig.system import PARAMETERS, setting

BLOCK = 4096


class Flushes(Case):
    def setUp(self):
        super().setUp()
        self.watch()
        self.server = self.serve_dax("32M")

    def scatter(self, client):
        for offset in 30 * MIB, 0, 2 * BLOCK, BLOCK, 9 * MIB + 1:
            client.pwrite(os.urandom(BLOCK), offset)
        self.assertGreaterEqual(self.at_risk(), 5 * BLOCK)

    def check_flush_and_fua(self, *parameters):
        export = self.export(self.server, *parameters)
        writer, other = export.client(), export.client()
        self.assertTrue(writer.can_multi_conn())
        self.scatter(writer)
        other.flush()
        self.assertEqual(self.at_risk(), 0)
        writer.pwrite(os.urandom(BLOCK), MIB, nbd.CMD_FLAG_FUA)
        writer.pwrite(os.urandom(200_001), 2 * MIB + 3, nbd.CMD_FLAG_FUA)
        writer.zero(BLOCK, 0, nbd.CMD_FLAG_FUA)
        self.assertEqual(self.at_risk(), 0)

    def test_a_flush_covers_every_clients_writes_and_fua_its_own(self):
        self.check_flush_and_fua("method=native")

    def test_likewise_by_request_for_the_whole_region(self):
        self.check_flush_and_fua("method=request", "selectivity=region")

    def test_a_flush_costs_what_was_written(self):
        def cost():
            return machine.counters(machine.peer_device(), "flush_persistent", "flush_bytes")

        client = self.export(self.server).client()
        self.scatter(client)
        before = cost()
        client.flush()
        client.flush()
        spent = cost() - before
        self.assertEqual(spent["flush_persistent"], 3)
        self.assertLess(spent["flush_bytes"], 6 * BLOCK)

    def test_unflushed_writes_have_a_limit(self):
        client = self.export(self.server, "unflushed=1M").client()
        for _ in range(2):
            client.pwrite(os.urandom(3 * MIB // 4), 0)
            client.pwrite(os.urandom(3 * MIB // 2), MIB)
            self.assertIn(self.at_risk(), range(1, MIB))

    def test_a_server_that_is_stopped_says_so_and_makes_all_durable(self):
        export = self.export(self.server)
        client = export.client()
        self.scatter(client)
        self.server.process.popen.terminate()
        self.server.process.finish()
        self.assertEqual(self.at_risk(), 0)
        wait_until(lambda: "connecting again" in export.process.output())
        self.assertIn("is stopping in order", export.process.output())

    def test_what_a_client_or_a_killed_nbdkit_leaves_is_flushed(self):
        export = self.export(self.server)
        leaving, staying = export.client(), export.client()
        self.scatter(leaving)
        leaving.shutdown()
        wait_until(lambda: self.at_risk() == 0, "the flush after a client has left")
        self.scatter(staying)
        kill(export.process)
        self.export(self.server)
        self.assertEqual(self.at_risk(), 0)


class Pipelining(Case):
    def flushes(self):
        return machine.counter(machine.peer_device(), "flush_persistent")

    def test_durable_writes_share_a_flush_and_a_disk_gets_one_of_its_region(self):
        machine.need_scratch()
        if machine.device() == machine.peer_device() or machine.driver() != machine.OURS:
            self.skipTest("needs two devices, and a native flush of a disk")
        self.enterContext(setting(PARAMETERS / "disk_flush", "Y"))
        export = self.export(self.serve("-m", machine.disk(), "--size", "2M"), "method=native")
        client, before = export.client(), self.flushes()
        with netem("delay 200ms", Device(machine.peer_device())):
            for request in [client.aio_pwrite(b"x" * BLOCK, number * 65536, flags=nbd.CMD_FLAG_FUA)
                            for number in range(16)]:
                finish(client, request)
        self.assertIn(self.flushes() - before, range(1, 5))

    def test_requests_do_not_wait_for_each_others_answers(self):
        machine.need_scratch()
        if machine.device() == machine.peer_device() or machine.driver() != machine.OURS:
            self.skipTest("needs two devices, and writes that land in the served file itself")
        client = self.export(self.serve_file()).client()
        client.pwrite(b"-" * BLOCK, 0)
        with netem("loss 100%", Device(machine.peer_device())):
            # After its first time-out, the driver has no more than four packets in flight.
            client.aio_pread(nbd.Buffer(8), 0)
            for offset in range(3):
                client.aio_pwrite(b"x", offset)
            wait_until(lambda: self.file.read_bytes().startswith(b"xxx"), "all of the writes")

    def test_more_requests_than_slots_keep_their_data_apart(self):
        export = self.export(self.serve_file(4 * MIB))
        clients, data, size = [export.client() for _ in range(4)], os.urandom(4 * MIB), 100_000
        shares = [(clients[index % 4], offset, data[offset:offset + size])
                  for index, offset in enumerate(range(0, len(data), size))]

        def finish_all(cookies):
            while busy := [client for client in clients if client.aio_in_flight()]:
                for client in busy:
                    client.poll(1)
            for (client, *_), cookie in zip(shares, cookies):
                self.assertTrue(client.aio_command_completed(cookie))

        finish_all([client.aio_pwrite(part, offset) for client, offset, part in shares])
        clients[0].flush()
        self.assertTrue(self.file.read_bytes() == data)
        buffers = [bytearray(len(part)) for *_, part in shares]
        finish_all([client.aio_pread(buffer, offset)
                    for (client, offset, _), buffer in zip(shares, buffers)])
        self.assertTrue(b"".join(buffers) == data)
