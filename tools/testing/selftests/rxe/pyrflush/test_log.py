# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The log and its reader, as Python sees them."""

import pickle

from pyrflush.case import HAVE_RFLUSH, MIB, Case

if HAVE_RFLUSH:
    import rflush


def data_of(records):
    return [record.data for record in records]


class PyLog(Case):
    def test_records_go_in_and_come_out(self):
        replicas = [self.serve_file("a"), self.serve_file("b")]
        with rflush.Log(map(str, replicas), epoch=5) as log:
            self.assertEqual([log.append(b"one"), log.extend([bytearray(b"two"), b""]),
                              log.stage(memoryview(b"four")), log.last, log.sync()],
                             [1, 3, 4, 3, 4])
            log.trim(2)
            self.assertEqual((log.first, log.last, log.epoch, log.replicas), (2, 4, 5, replicas))
            expected = [(2, 5, b"two"), (3, 5, b""), (4, 5, b"four")]
            for reader in log, rflush.LogReader(replicas[0]), rflush.LogReader(self.memory):
                self.assertEqual((reader.first, list(reader.read())), (2, expected))
                self.assertEqual(data_of(reader.read(4)), [b"four"])
                self.assertRaises(rflush.OutOfRangeError, list, reader.read(1))
        self.assertEqual([(report.replica, report.first, report.last, report.replaced_from)
                          for report in rflush.compare_replicas(replicas)],
                         [(replica, 2, 4, 0) for replica in replicas])
        client = self.connect(replicas[0])
        self.assertTrue(rflush.holds_log(client))
        rflush.erase_log(client)
        self.assertFalse(rflush.holds_log(client))

    def test_a_long_read_lets_its_loop_use_the_log(self):
        log = rflush.Log([self.serve_file()])
        log.extend(written := [b"%d" % number for number in range(5000)])
        records = log.read()
        log.trim(next(records).sequence + 1)
        del log
        self.assertEqual(data_of(records), written[1:])

    def test_a_read_ends_with_its_log(self):
        with rflush.Log([self.serve_file()]) as log:
            records = log.read()
        self.assertRaises(rflush.ClosedError, next, records)

    def test_the_records_before_a_damaged_one_are_read(self):
        rflush.Log([self.serve_file()]).extend([b"good", b"bad"])
        copy = bytes(self.memory).replace(b"bad", b"BAD")
        records = rflush.LogReader(copy).read()
        self.assertEqual(next(records).data, b"good")
        self.assertRaises(rflush.DamagedError, next, records)

    def test_what_is_refused_changes_nothing(self):
        log = rflush.Log(replicas := [self.serve_file()])
        self.assertRaises(TypeError, rflush.Log, str(replicas[0]))
        self.assertRaises(TypeError, log.extend, [b"bytes", "text"])
        self.assertRaises(rflush.LogFullError, log.extend, [b"short", bytes(MIB)])
        self.assertRaises(rflush.LogFullError, rflush.Log, replicas, will_append=[bytes(MIB)])
        self.assertRaises(rflush.OutOfRangeError, rflush.Log, replicas, will_trim=9)
        self.assertEqual(log.append(b"first"), 1)

    def test_a_killed_replica_is_named_and_replaced(self):
        (doomed, address), survivor = self.serve_apart("a"), self.serve_file("b")
        log = rflush.Log([address, survivor])
        doomed.kill()
        doomed.wait()
        with self.assertRaises(rflush.ReplicaError) as raised:
            log.append(b"kept")
        for error in raised.exception, pickle.loads(pickle.dumps(raised.exception)):
            self.assertIsInstance(error, rflush.PeerLostError)
            self.assertEqual(error.replica, address)
        log.drop(raised.exception.replica)
        self.assertEqual(log.sync(), 1)
        log.add(self.serve_file("c"))
        self.assertEqual(data_of(rflush.LogReader(self.memory).read()), [b"kept"])
