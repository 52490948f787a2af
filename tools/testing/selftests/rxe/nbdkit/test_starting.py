# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What nbdkit exports and refuses, and what it says before it leaves the terminal."""

import json
import os
import signal
import subprocess

import nbd
from kselftest import machine, shell
from kselftest.namespace import Namespace
from kselftest.waiting import wait_until
from nbdkit.case import Case, Export

INFO = ["--run", 'nbdinfo --json --no-content "$uri"']


def with_memlock(kib):
    return ["prlimit", f"--memlock={kib << 10}", "setpriv", "--bounding-set=-ipc_lock"]


class Starting(Case):
    def is_read_only(self, *parameters):
        info = json.loads(shell.run("nbdkit", "-U", "-", "rflush", *parameters, *INFO))
        return info["exports"][0]["is_read_only"]

    def test_it_works_in_the_background_over_ipv6_with_little_locked_memory(self):
        server = self.serve_file(1_000_003, at=machine.address(machine.peer_device(), 6))
        self.assert_refused("ulimit -l", server.address, wrapper=with_memlock(64))
        socket, pid = self.folder / "socket", self.folder / "pid"
        shell.run(*with_memlock(1024), "nbdkit", "-U", socket, "-P", pid, "rflush", server.address)
        wait_until(lambda: pid.exists() and pid.read_text())
        self.addCleanup(os.kill, int(pid.read_text()), signal.SIGKILL)
        client, data = Export(server.process, socket).client(), os.urandom(300_000)
        self.assertEqual(client.get_size(), 1_000_003)
        client.pwrite(data, 700_003)
        client.zero(7, 999_990)
        self.assertTrue(client.pread(300_000, 700_003) == data[:-13] + bytes(7) + data[-6:])

    def test_volatile_memory_must_be_asked_for(self):
        server = self.serve()
        self.assert_refused("volatile memory.*volatile=true", server.address)
        client = self.export(server, "volatile=true").client()
        client.pwrite(b"fleeting", 0)
        client.flush()

    def test_torn_sectors_must_be_asked_for(self):
        address = self.serve_dax("2M").address
        self.assert_refused("DAX memory.*sector mode.*torn-sectors=true", address, "force=true")
        self.assertTrue(self.is_read_only(address, "readonly=true"))
        self.assertFalse(self.is_read_only(address, "force=true", "torn-sectors=true"))

    def test_a_key_is_read_before_nbdkit_leaves_its_folder(self):
        os.chdir(self.folder)
        (self.folder / "key").write_text("0123456789abcdef")
        address = self.serve("-m", self.file, "--size", "1M", "--key-file", "key").address
        self.assert_refused("requires a key.*key-file", address)
        shell.run("nbdkit", "-U", self.folder / "socket", "-P", "pid", "rflush", address,
                  "key-file=key")
        wait_until(lambda: os.path.exists("pid") and os.path.getsize("pid"))
        self.addCleanup(os.kill, int((self.folder / "pid").read_text()), signal.SIGKILL)
        self.assertEqual(shell.run("nbdinfo", "--size", "nbd+unix://?socket=socket"), "1048576\n")

    def test_over_tcp_other_machines_must_be_asked_for(self):
        machine.need_scratch()
        other = Namespace("nbd-client")
        shell.run("sh", "-ec", other.create())
        self.addCleanup(shell.run, "sh", "-ec", f"ip link delete nbd-outer; {other.delete()}")
        shell.run("sh", "-ec", other.plug_in("eth0", "198.51.100.2/24", "2001:db8:1::2/64",
                                             outer="nbd-outer", index=4710)
                  + "; ip address add 198.51.100.1/24 dev nbd-outer"
                  + "; ip address add 2001:db8:1::1/64 dev nbd-outer nodad")
        address = self.serve_file().address

        def ask(clients, *parameters):
            """How many of the clients were served, and what nbdkit said."""
            said = shell.run("nbdkit", "-p", 10809, "rflush", address, *parameters, "--run",
                             "; ".join([*clients, "true"]))
            return said.splitlines().count("1048576"), said

        local = [f"nbdinfo --size 'nbd://{host}'"
                 for host in ("198.51.100.1", "[2001:db8:1::1]", "127.0.0.1", "[::1]")]
        remote = [other.inside(client) for client in local[:2]]
        self.assertEqual(ask(local)[0], 4)
        served, said = ask(remote)
        self.assertEqual(served, 0)
        self.assertRegex(said, "198.51.100.2: .*remote-clients=true(?s:.*)2001:db8:1::2: ")
        self.assertEqual(ask(remote, "remote-clients=true")[0], 2)

    def test_a_log_is_spared(self):
        address = self.serve_file().address
        subprocess.run(["rdma_flush_client", "-s", address, "append"], input=b"one\n", check=True)
        self.assert_refused("holds an rflush log.*force=true", address)
        self.assertTrue(self.is_read_only(address, "readonly=true"))
        self.assertFalse(self.is_read_only(address, "force=true"))

    def test_a_read_only_server_gives_a_read_only_export(self):
        self.file.write_bytes(b"published")
        client = self.export(self.serve("-m", self.file, role="--read-only")).client()
        self.assertTrue(client.is_read_only())
        self.assertEqual(client.pread(9, 0), b"published")
        client.flush()
        client.set_strict_mode(0)
        self.assertRaises(nbd.Error, client.pwrite, b"x", 0)

    def test_mistakes_are_named(self):
        self.assert_refused("no rflush server listens there", f"{self.host}:7")
        self.assert_refused("server=HOST")
        self.assert_refused("port", f"{self.host}:http")
        self.assert_refused("one server", self.host, f"server={self.host}")
        for parameter in ("timeout=0", "reconnect=0", "unflushed=4K", "method=guess",
                          "selectivity=all", "sever=x"):
            self.assert_refused(f"cannot use {parameter}", self.host, parameter)
