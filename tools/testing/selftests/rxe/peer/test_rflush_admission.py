# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An rflush server against a stranger who writes each request as rflush-protocol.md says."""

import hashlib
import hmac
import json
import os
import struct
import tempfile
from pathlib import Path

from kselftest import machine, shell
from peer import cm
from peer.case import PeerCase, plug_in, unplug
from peer.wire import ADDRESSES

setUpModule, tearDownModule = plug_in, unplug

SECRET = b"correct horse battery staple"
LOCAL_ONLY, NOT_ALLOWED, KEY_NEEDED, WRONG_KEY = 13, 14, 15, 16
HAS_KEY, FORCES = 1, 4
VERSION_1_HELLO = b"FLSH" + struct.pack("<II", 1, 1024)


def hello(wishes=HAS_KEY, serial=bytes(8), proof=bytes(16)):
    return VERSION_1_HELLO + struct.pack("<IQ", wishes, 0) + serial + proof


class RflushAdmission(PeerCase):
    def serve(self, *options):
        machine.need_program("rdma_flush_server", "rxe-flush-tools")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp")))
        (self.folder / "key").write_bytes(SECRET)
        os.chdir(self.folder)
        self.server = self.enterContext(shell.background(
            "rdma_flush_server", "-s", ADDRESSES[4][0], "-p", 0, "--json", "-m", "region",
            "--size", "4K", *options))
        self.server.wait_until(lambda: "\n" in self.server.output(), "the server")
        self.port = json.loads(self.server.output())["port"]

    def refusal(self, request, **options):
        answer = cm.ask(self.wire, self.port, request, **options)
        self.assertFalse(answer.accepted)
        self.assertEqual(answer.private_data[:32], VERSION_1_HELLO[:8] + bytes(24))
        return answer.private_data[32]

    def answered_challenge(self, secret=SECRET):
        challenge = cm.ask(self.wire, self.port, hello()).private_data[49:73]
        signed = (hello(serial=challenge[:8]) + challenge[8:] + cm.PEER_GID.packed +
                  cm.DEVICE_GID.packed + struct.pack("<H", self.port))
        proof = hmac.digest(hashlib.sha256(secret).digest(), signed, "sha256")[:16]
        return hello(serial=challenge[:8], proof=proof)

    def test_claiming_a_local_address_gains_nothing(self):
        self.serve()
        self.assertEqual(self.refusal(VERSION_1_HELLO), LOCAL_ONLY)
        self.assertEqual(self.refusal(VERSION_1_HELLO, claimed=cm.DEVICE_GID), LOCAL_ONLY)

    def test_claiming_an_allowed_address_gains_nothing(self):
        allowed = cm.PEER_GID + 1
        self.serve("--allow", allowed.ipv4_mapped)
        self.assertEqual(self.refusal(VERSION_1_HELLO, claimed=allowed), NOT_ALLOWED)

    def test_the_shortest_hello_is_enough_without_a_key(self):
        self.serve("--allow", ADDRESSES[4][1])
        self.assertTrue(cm.ask(self.wire, self.port, VERSION_1_HELLO).accepted)

    def test_a_proof_counts_once_and_only_for_its_own_request(self):
        self.serve("--key-file", "key")
        self.assertEqual(self.refusal(VERSION_1_HELLO), KEY_NEEDED)
        self.assertEqual(self.refusal(self.answered_challenge(SECRET + b"!")), WRONG_KEY)
        recorded = self.answered_challenge()
        self.assertEqual(self.refusal(hello(HAS_KEY | FORCES, recorded[24:32], recorded[32:])),
                         WRONG_KEY)
        self.assertTrue(cm.ask(self.wire, self.port, recorded).accepted)
        self.assertEqual(self.refusal(recorded), KEY_NEEDED)

    def test_a_flood_pins_nothing_and_fills_no_log(self):
        self.serve()
        status = Path(f"/proc/{self.server.popen.pid}/status")

        def pinned():
            return [line for line in status.read_text().splitlines() if line.startswith("VmPin")]

        before, greedy = pinned(), b"FLSH" + struct.pack("<II", 1, 1 << 20)
        for _ in range(10):
            for _ in range(20):
                cm.send_request(self.wire, self.port, greedy)
            self.assertEqual(self.refusal(greedy), LOCAL_ONLY)
        self.assertEqual(pinned(), before)
        self.assertLess(self.server.output().count("\n"), 100)
        shell.run("rdma_flush_client", "-s", f"{ADDRESSES[4][0]}:{self.port}", "info")
