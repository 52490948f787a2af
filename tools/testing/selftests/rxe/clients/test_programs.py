# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Programs that people run on software RDMA, unchanged. The server is on the peer device."""

import os
import re
import unittest
from pathlib import Path

from kselftest import machine, shell

PORT = 18600
GROUP = "239.1.2.3"


def tcp_listens():
    return any(re.search(rf":{PORT:04X} 0+:0000 0A", Path("/proc/net", table).read_text())
               for table in ("tcp", "tcp6"))


def cm_listens():
    return "LISTEN" in shell.run("rdma", "resource", "show", "cm_id")


def exchange(package, server, client, ready):
    """Run both to a successful end, and return what the client printed."""
    program = next(word for word in client if word != "env" and "=" not in word)
    machine.need_program(program, package)
    with shell.background(*server) as running:
        running.wait_until(ready, "the server to listen")
        output = shell.run(*client)
        print(output, running.finish())
    return output


def on(device, flag):
    return ["-d", device, flag, machine.gid(device)[0], "-p", PORT]


class Pingpong(unittest.TestCase):
    def check(self, kind, *options):
        program = [f"ibv_{kind}_pingpong", "--chk", "--events", "-n", "50", *options]
        output = exchange("ibverbs-utils", program + on(machine.peer_device(), "-g"),
                          program + on(machine.device(), "-g") + ["localhost"], tcp_listens)
        self.assertIn("50 iters in", output)
        self.assertNotIn("invalid data", output)

    def test_rc(self):
        self.check("rc")

    def test_rc_with_the_wr_interface(self):
        self.check("rc", "--new_send")

    def test_uc(self):
        self.check("uc")

    def test_ud(self):
        self.check("ud")

    def test_srq(self):
        self.check("srq")


class Cm(unittest.TestCase):
    def setUp(self):
        self.here = machine.address(machine.device())
        self.there = machine.address(machine.peer_device())

    def rping(self, version):
        there = machine.address(machine.peer_device(), version)
        common = ["rping", "-V", "-v", "-C", "10", "-S", "3000", "-a", there]
        output = exchange("rdmacm-utils", common + ["-s"], common + ["-c"], cm_listens)
        self.assertEqual(output.count("ping data"), 10)

    def test_rping(self):
        self.rping(4)

    def test_rping_ipv6(self):
        self.rping(6)

    def transfer(self, program):
        common = [program, "-c", "2", "-C", "10"]
        output = exchange("rdmacm-utils", common + ["-b", self.there],
                          common + ["-b", self.here, "-s", self.there], cm_listens)
        self.assertIn("data transfers complete", output)

    def test_ucmatose(self):
        self.transfer("ucmatose")

    def test_udaddy(self):
        self.transfer("udaddy")

    def test_mckey(self):
        machine.need_program("mckey", "rdmacm-utils")
        common = ["stdbuf", "-oL", "mckey", "-m", GROUP, "-C", "10"]
        with shell.background(*common, "-b", self.there) as receiver:
            receiver.wait_until(lambda: "joined dgid" in receiver.output(), "the receiver to join")
            shell.run(*common, "-b", self.here, "-s")
            self.assertIn("data transfers complete", receiver.finish())

    def cmtime(self, connections):
        common = ["cmtime", "-c", str(connections), "-t", "30000"]
        machine.need_program("cmtime", "rdmacm-utils")
        with shell.background(*common, "-b", self.there) as server:
            server.wait_until(cm_listens, "the server to listen")
            output = shell.run(*common, "-b", self.here, "-s", self.there)
        print(output)
        self.assertRegex(output, "full connect")
        self.assertNotRegex(output, "(?i)error|fail")

    def test_cmtime(self):
        self.cmtime(20)

    def test_cmtime_1000_connections(self):
        machine.need_slow()
        self.cmtime(1000)


class Perftest(unittest.TestCase):
    def check(self, name, *options):
        program = [name, "-F", "-n", "20", "-u", "18", *options]
        output = exchange("perftest", program + on(machine.peer_device(), "-x"),
                          program + on(machine.device(), "-x") + ["localhost"], tcp_listens)
        self.assertRegex(output, r"(?m)^ \d+ +20 +\d")

    def test_send_bw(self):
        self.check("ib_send_bw")

    def test_write_bw(self):
        self.check("ib_write_bw")

    def test_read_bw(self):
        self.check("ib_read_bw")

    def test_atomic_bw(self):
        self.check("ib_atomic_bw")

    def test_latency_programs(self):
        machine.need_slow()
        for operation in ("send", "write", "read", "atomic"):
            self.check(f"ib_{operation}_lat")


class Middleware(unittest.TestCase):
    def test_ucx_perftest(self):
        os.environ["UCX_TLS"] = "rc_verbs,ud_verbs"
        # Unless its input is a terminal, the program expects to be started by MPI.
        os.dup2(os.openpty()[1], 0)

        def program(device):
            return ["env", f"UCX_NET_DEVICES={device}:1",
                    f"UCX_IB_GID_INDEX={machine.gid(device)[0]}", "ucx_perftest", "-p", PORT]

        output = exchange("ucx-utils", program(machine.peer_device()), program(machine.device()) + [
            "localhost", "-t", "tag_bw", "-s", "20000", "-n", "20", "-w", "2"], tcp_listens)
        self.assertRegex(output, r"Final: +20 ")

    def test_fi_pingpong(self):
        os.environ["FI_PROVIDER"] = "verbs"
        program = ["fi_pingpong", "-p", "verbs", "-e", "msg", "-c", "-I", "20", "-S", "4096"]
        output = exchange("libfabric-bin", program + ["-d", machine.peer_device(), "-B", PORT],
                          program + ["-d", machine.device(), "-P", PORT,
                                     machine.address(machine.peer_device())], tcp_listens)
        self.assertRegex(output, r"(?m)^4k +20 +=20 ")
