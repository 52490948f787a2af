# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Whom the programs admit, with a network namespace as the other machine."""

import json
import socket
import struct

from kselftest import machine, shell
from kselftest.namespace import Namespace
from test_service import Serving

NEAR, FAR = "198.51.100.1", "198.51.100.2"
NEAR6, FAR6 = "2001:db8:fa::1", "2001:db8:fa::2"
OTHER = Namespace("far")
AFAR = OTHER.enter
SECRET = "q7W2kYl0Zr4vB1nXc8sD"


def setUpModule():
    machine.need_scratch()
    machine.need_our_driver("the kernel's own rxe of 6.12 does not work in a network namespace")
    shell.run("sh", "-ec", f"""
        {OTHER.create()}
        {OTHER.plug_in("far", f"{FAR}/24", f"{FAR6}/64", outer="near", index=902)}
        ip address add {NEAR}/24 dev near; ip address add {NEAR6}/64 dev near nodad
        rdma link add near type rxe netdev near
        {OTHER.add_rxe("far")}""")


def tearDownModule():
    shell.run("sh", "-ec", "rdma link delete far; rdma link delete near; ip link delete near; "
                           + OTHER.delete())


class Access(Serving):
    def setUp(self):
        super().setUp()
        self.key, self.other_key = self.folder / "key", self.folder / "other key"
        self.key.write_text(SECRET + "\n")
        self.other_key.write_text(SECRET.lower())

    def serve_file(self, *options, name="file", at=NEAR):
        self.server, [self.offer] = self.start("-s", at, "-p", 0, "-m", self.folder / name,
                                               "--size", "64K", *options)
        return ["rdma_flush_client", "-s", self.offer["address"]]

    def test_a_file_is_closed_to_other_machines(self):
        client = self.serve_file()
        for command in ["put", "-"], ["get", "-"]:
            self.refused(3, f"only clients on its own machine.*'--allow {FAR}'.*--key-file",
                         *AFAR, *client, *command, stdin=b"junk")
        self.assertEqual((self.folder / "file").read_bytes(), bytes(65536))
        self.assertRegex(self.server.output(), f"turned {FAR}:.* away: .*--allow {FAR}")
        self.run_program(*client, "put", "-", stdin=b"local")

    def test_only_unnamed_ram_is_open_and_says_so(self):
        server = self.stack.enter_context(
            shell.background("rdma_flush_server", "-s", NEAR, "-p", 7480))
        server.wait_until(lambda: "open to all" in server.output(), "the server")
        self.run_program(*AFAR, "rdma_flush_client", "-s", NEAR, "-p", 7480)
        self.stack.callback(shell.run, "rm", "/dev/shm/named")
        _, [offer] = self.start("-s", NEAR, "-p", 0, "-m", "/dev/shm/named", "--size", "4K")
        self.refused(3, "--allow", *AFAR, "rdma_flush_client", "-s", offer["address"])

    def test_allow_admits_what_it_names(self):
        client = self.serve_file("--allow", "203.0.113.0/24", "--allow", "198.51.100.0/30")
        self.run_program(*AFAR, *client, "put", "-", stdin=b"far")
        client = self.serve_file("--allow", f"{FAR}/32", name="six", at=NEAR6)
        self.refused(3, f"does not admit this address.*'--allow {FAR6}'", *AFAR, *client, "info")
        self.run_program(*client, "info")

    def test_a_key_is_required_of_everybody(self):
        client = self.serve_file("--key-file", self.key)
        saved = self.folder / "saved by an editor"
        saved.write_bytes(f"\ufeff{SECRET}\r\n".encode())
        self.refused(3, "requires a key.*--key-file", *client, "info")
        self.refused(3, "another key", *AFAR, *client, "--key-file", self.other_key, "info")
        self.run_program(*AFAR, *client, "--key-file", saved, "put", "-", stdin=b"far")
        self.assertEqual(self.server.output().count("turned"), 2)

    def test_given_both_a_client_needs_both(self):
        _, [offer] = self.start(*self.settings(
            f"address = {NEAR}:0\nmemory = {self.folder}/file\nsize = 4K\nallow = 203.0.113.7\n"
            f"Key-File = {self.key}\n"))
        self.refused(3, "--allow", *AFAR, "rdma_flush_client", "-s", offer["address"],
                     "--key-file", self.key)
        client = self.serve_file("--allow", "ANY", "--key-file", self.key, name="second")
        self.refused(3, "--key-file", *AFAR, *client)
        self.run_program(*AFAR, *client, "--key-file", self.key)

    def test_a_logs_replicas_get_the_key_one_at_a_time(self):
        keyed, plain = self.serve_file("--key-file", self.key), self.serve_file(name="plain")
        self.refused(3, "requires a key", *keyed, *plain[1:], "append", stdin=b"no\n")
        both = [*keyed, *plain[1:], "--key-file", self.key]
        self.run_program(*both, "append", stdin=b"yes\n")
        self.assertIn(b"in sync; has records 1 to 1", self.run_program(*both, "info").stdout)
        self.assertEqual(self.run_program(*keyed, "--key-file", self.key, "read").stdout, b"yes\n")

    def test_a_slip_never_opens_the_server(self):
        (self.folder / "short").write_text("hunter2\n")
        for status, message, *options in (
                (2, "too short", "--key-file", self.folder / "short"),
                (2, "too long", "--key-file", "/dev/zero"),
                (1, "open the key file", "--key-file", self.folder / "absent"),
                (2, "empty", "--key-file", ""), (2, "empty", "-m", ""),
                (2, "looks like an option", "-m", "--persistent"),
                (2, "allow", "--allow", ""), (2, "cannot allow '10/8'", "--allow", "10/8")):
            self.refused(status, message, "timeout", 20, "rdma_flush_server", "-s", NEAR, *options)

    def test_the_benchmarks_target_guards_tcp_too(self):
        file = self.folder / "file"
        target = self.stack.enter_context(shell.background(
            "rflush-bench", "--listen", "--json", "-s", NEAR, "-p", 0, "--overwrite", file,
            "--key-file", self.key))
        target.wait_until(lambda: "\n" in target.output(), "the target")
        port = json.loads(target.output())["port"]
        job = struct.pack("<IIQQQII", 0xffffffff, 0, 0, 8, 1, 1, 0) + b"stranger"
        for request in job, bytes(16) + job:
            with socket.create_connection((NEAR, port)) as stranger:
                try:
                    stranger.sendall(request)
                    self.assertEqual(stranger.recv(1), b"")
                except ConnectionError:
                    pass
        self.assertEqual(file.read_bytes()[:8], bytes(8))
        bench = [*AFAR, "rflush-bench", "-s", NEAR, "-p", port, "--op", "tcp,write", "--size", 64,
                 "--count", 5]
        self.refused(3, "requires a key", *bench)
        self.run_program(*bench, "--key-file", self.key)
