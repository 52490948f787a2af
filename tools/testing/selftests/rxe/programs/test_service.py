# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the server needs to be a service: settings, readiness, and a memory of losses."""

import json
import os
import re
import socket

from kselftest import machine, shell
from test_programs import Case


class Serving(Case):
    def start(self, *options, lines=1, through=()):
        """The server, once it listens, and what it said of each address."""
        server = self.stack.enter_context(
            shell.background(*through, "rdma_flush_server", "--json", *options))
        server.wait_until(lambda: server.output().count("\n") >= lines, "the server")
        return server, [json.loads(line) for line in server.output().splitlines()]

    def settings(self, text):
        file = self.folder / "server.conf"
        file.write_bytes(text.encode())
        return ["--config", file]


class Settings(Serving):
    def test_a_file_from_another_system_is_understood(self):
        six, memory = machine.address(machine.peer_device(), 6), self.folder / "a log, é"
        _, [offer] = self.start(*self.settings(
            f"\ufeff# Bob's\r\naddress = [{six}]:7475 # the port counts\r\n\r\n"
            f"memory={memory}\r\nsize = 4K\r\npersistent = true\r\nonce = false"))
        self.assertEqual((offer["address"], offer["memory"], offer["size"]),
                         (f"[{six}]:7475", str(memory), 4096))

    def test_quotes_keep_a_hash_and_the_command_line_wins(self):
        memory = self.folder / "a # b"
        _, [offer] = self.start("--size", "8K", *self.settings(
            f'address = {self.address}\nport = 0\nmemory = "{memory}" # c\nsize = 4K\n'))
        self.assertEqual((offer["memory"], offer["size"]), (str(memory), 8192))

    def test_keys_and_comments_may_be_written_in_other_ways(self):
        _, [offer] = self.start(*self.settings(
            f"; a comment\nADDRESS={self.address}:0 ; here\nSize = 8K# so\nmax_clients = 2\n"
            f"Memory = '{self.folder}/a;b' ; the WAL\npersistent\n"))
        self.assertEqual((offer["memory"], offer["size"]), (f"{self.folder}/a;b", 8192))

    def test_a_slip_in_the_memory_line_serves_no_other_file(self):
        os.chdir(self.folder)
        (self.folder / "log").write_bytes(bytes(4096))
        for line in ("= log ; the WAL", "= log;", "= log#2", "= log // the WAL", "= log the WAL",
                     "= log,", '= "log', '= "log" x', "= \u201clog\u201d", "= log\u00a0", "== log",
                     "= log size = 4K", "= $LOG", "= ~log", "= log \\", ": log", "log", ""):
            with self.subTest(line):
                self.refused(2, "server.conf: line 3: ", "timeout", 20, "rdma_flush_server",
                             *self.settings(f"address = {self.address}\nsize = 4K\nmemory {line}"))
        self.assertEqual(sorted(os.listdir()), ["log", "server.conf"])

    def test_a_mistake_is_named(self):
        for line, message in (("persistant = true", "server.conf: .*no setting 'persistant'"),
                              ("[server]", "no section or setting 'server'"),
                              ("memory =", "no value is given for 'memory'"),
                              ("size = 4Q", "--size: '4Q'"),
                              ("size = 8K\nport = 0\nsize = 4K", "--size")):
            self.refused(2, message, "timeout", 20, "rdma_flush_server",
                         *self.settings(f"address = {self.address}\n{line}\n"))
        self.refused(2, "absent.conf", "rdma_flush_server", "--config", self.folder / "absent.conf")
        self.refused(2, "--address is required", "rdma_flush_server", *self.settings("port = 0"))


class Addresses(Serving):
    def test_each_address_has_its_own_rights(self):
        six = machine.address(machine.peer_device(), 6)
        _, offers = self.start(*self.settings(
            f"address = {self.address}\nread-only = {self.address}\nport = 0\naddress = {six}\n"
            f"memory = {self.folder}/file\nsize = 64K\n"), lines=3)
        self.assertEqual([one["read_only"] for one in offers], [False, False, True])
        first, second, reader = (["rdma_flush_client", "-s", one["address"]] for one in offers)
        self.run_program(*first, "append", stdin=b"one\n")
        self.run_program(*second, "append", stdin=b"two\n")
        for command in ["append"], ["trim", 2], ["put", "-", "--force"], ["erase", "--force"]:
            self.refused(4, "read", *reader, *command, stdin=b"three\n")
        self.assertEqual(self.run_program(*reader, "read").stdout, b"one\ntwo\n")
        self.assertEqual([self.objects(*one, "info")[0]["read_only"] for one in (first, reader)],
                         [False, True])

    def test_a_server_may_have_only_readers(self):
        _, [offer] = self.start("--read-only", self.address, "-p", 0)
        for command in [], ["info"]:
            self.assertIn("read-only",
                          shell.run("rdma_flush_client", "-s", offer["address"], *command))
        self.refused(4, "ordinary RAM", "timeout", 20,
                     "rdma_flush_server", "--read-only", self.address, "-p", 0, "--persistent")

    def test_one_bad_address_stops_all_and_leaves_no_file(self):
        self.refused(3, "203.0.113.9.*does not have that address", "timeout", 20,
                     "rdma_flush_server", "-s", self.address, "-s", "203.0.113.9", "-p", 0,
                     "-m", self.folder / "file", "--size", "4K")
        self.assertEqual([*self.folder.iterdir()], [])


class Readiness(Serving):
    def test_systemd_hears_of_readiness_and_of_a_loss(self):
        manager = self.stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(str(self.folder / "notify"))
        file = self.folder / "file"
        self.stack.enter_context(shell.background(
            "env", f"NOTIFY_SOCKET={manager.getsockname()}",
            "rdma_flush_server", "-s", self.address, "-p", 7476, "-m", file, "--size", "4K"))
        self.assertRegex(manager.recv(4096).decode(), "^READY=1\nSTATUS=listening on ")
        self.run_program("rdma_flush_client", "-s", self.address, "-p", 7476, "info")
        file.unlink()
        self.assertRegex(manager.recv(4096).decode(), "STATUS=no longer serving: .* was deleted")


class Restarts(Serving):
    def setUp(self):
        super().setUp()
        self.file, self.state = self.folder / "log", self.folder / "state"
        self.options = ["-s", self.address, "-p", 0, "--size", "8K", "--state", self.state]

    def serve_and_die(self, file):
        server, _ = self.start(*self.options, "-m", file)
        server.popen.kill()
        server.popen.wait()

    def restart_is_refused(self, status, message):
        self.refused(status, message,
                     "timeout", 20, "rdma_flush_server", *self.options, "-m", self.file)

    def test_a_new_file_is_not_announced_as_the_old_one(self):
        for size, news in ("4K", "; created the file"), ("4K", ""), ("8K", "; extended the file"):
            with shell.background("rdma_flush_server", "-s", self.address, "-p", 0,
                                  "-m", self.file, "--size", size) as server:
                server.wait_until(lambda: "\n" in server.output(), "the server")
                self.assertEqual("".join(re.findall("; \\w+ the file", server.output())), news)

    def test_a_loss_stands_until_the_state_is_removed(self):
        server, _ = self.start(*self.options, "-m", self.file)
        self.file.write_bytes(bytes(8192))
        server.wait_until(lambda: "no longer serving" in server.output(), "the loss")
        server.popen.kill()
        server.popen.wait()
        self.restart_is_refused(6, f"earlier run lost data .*truncated.*remove {self.state}")
        self.state.unlink()
        self.serve_and_die(self.file)

    def test_only_a_loss_makes_the_exit_status_forbid_a_restart(self):
        machine.need_scratch()
        if machine.driver() == machine.STOCK:
            machine.expect_kernel_message("leaving speed is unknown")
        shell.run("ip", "link", "add", "leaving", "up", "type", "dummy")
        self.stack.callback(shell.run, "ip", "link", "delete", "leaving")
        shell.run("ip", "address", "add", "203.0.113.1/32", "dev", "leaving")
        for lose, status in (False, 3), (True, 6):
            shell.run("rdma", "link", "add", "leaving", "type", "rxe", "netdev", "leaving")
            server, _ = self.start("-s", "203.0.113.1", "-m", self.file, "--size", "4K")
            if lose:
                self.file.unlink()
            shell.run("rdma", "link", "delete", "leaving")
            self.assertEqual(server.popen.wait(), status, server.output())

    def test_a_file_that_went_or_shrank_meanwhile_is_not_made_anew(self):
        self.serve_and_die(self.file)
        away = self.file.rename(self.folder / "away")
        self.restart_is_refused(1, "it is gone")
        self.assertFalse(self.file.exists())
        away.rename(self.file)
        self.serve_and_die(self.file)
        os.truncate(self.file, 4096)
        self.restart_is_refused(6, "4096 of the 8192 bytes")
        self.assertEqual(self.file.stat().st_size, 4096)

    def test_other_memory_than_last_time_is_refused(self):
        self.serve_and_die(self.file)
        start = ["timeout", 20, "rdma_flush_server", "-s", self.address, "--state", self.state]
        self.refused(2, f"last run served '{self.file}'.*remove {self.state}",
                     *start, "-m", self.folder / "Log", "--size", "8K")
        self.refused(2, "cannot serve RAM: the last run served", *start)
        self.refused(2, "only 4096 bytes .* served 8192", *start, "-m", self.file, "--size", "4K")
        self.assertEqual({*self.folder.iterdir()}, {self.file, self.state})
        (self.folder / "link").symlink_to(self.file)
        self.serve_and_die(self.folder / "link")

    def test_the_state_replaces_no_other_file(self):
        self.state.write_text("precious\n")
        self.restart_is_refused(2, "not a server's state")
        self.assertEqual(self.state.read_text(), "precious\n")
        self.state.unlink()
        self.file = self.state
        self.restart_is_refused(2, "it is the memory")
