# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An operator's mistakes with a log on etcd, and the way out of each."""

import test_etcd
from kselftest.shell import Process
from kselftest.waiting import wait_until
from test_etcd import CLIENT, Etcd, EtcdCase


def setUpModule() -> None:
    test_etcd.setUpModule()


class Operator(EtcdCase):
    def setUp(self) -> None:
        super().setUp()
        self.servers: dict[str, Process] = {}
        self.ports: dict[str, int] = {}

    def up(self, names: str, *options: object) -> list[str]:
        """Starts their servers, each on the port that it had before."""
        for name in names:
            address = self.serve("-m", self.folder / name, "--size", "64K", *options,
                                 port=self.ports.get(name, 0))[2]
            self.servers[name], self.ports[name] = self.server, int(address.rpartition(":")[2])
        return self.at(names)

    def at(self, names: str) -> list[str]:
        return [word for name in names for word in ("-s", f"{self.address}:{self.ports[name]}")]

    def down(self, name: str) -> None:
        self.servers[name].popen.terminate()
        self.servers[name].finish()

    def write(self, text: bytes, *replicas: str) -> None:
        self.run_program(*self.client, *replicas, "append", stdin=text)

    def read(self, *client: object) -> bytes:
        return self.run_program(*client, "read").stdout

    def stands(self, status: int, message: str, *command: object) -> None:
        """It is refused, again on a retry, and changes nothing."""
        regions = [self.folder / name for name in self.ports]
        before = [file.read_bytes() for file in regions], self.facts()
        for _ in range(2):
            self.assertRegex(self.run_program(*command, status=status, stdin=b"x").stderr.decode(),
                             message)
        self.assertTrue(([file.read_bytes() for file in regions], self.facts()) == before)

    def facts(self) -> str:
        return self.etcdctl("get", "--print-value-only")

    def etcdctl(self, command: str, *words: str) -> str:
        return self.run_program("etcdctl", "--endpoints", Etcd.url, "--command-timeout=60s",
                                "--dial-timeout=60s", command, f"/rflush/{self.name}/facts",
                                *words).stdout.decode().strip()

    def test_a_restored_etcd_is_refused_until_the_log_is_adopted(self) -> None:
        self.write(b"1", *self.up("abc"))
        self.down("c")
        self.write(b"2")
        backup = self.facts()
        self.up("c")
        self.down("a")
        self.write(b"3")
        self.down("b")
        self.up("a")
        self.etcdctl("put", backup)
        self.stands(6, "restored from a backup.*adopt", *self.client, "append")
        self.up("b")
        self.assertEqual(self.objects(*self.client, *self.at("abc"), "adopt"),
                         [{"first": 1, "last": 3}])
        self.write(b"4")
        self.assertEqual(self.read(CLIENT, *self.at("a")), b"1\n2\n3\n4\n")

    def test_a_wiped_etcd_does_not_fork_a_log_that_has_moved(self) -> None:
        writer = self.writer(*self.up("a"))
        self.append(writer, 1, "old")
        self.run_program(*self.client, *self.up("b"), "move")
        self.append(writer, 2, "moved")
        self.assertEqual(writer.finish(), 0)
        self.etcdctl("del")
        self.stands(7, "wiped.*adopt", *self.client, *self.at("a"), "append")
        self.stands(7, "not listed.*--force", *self.client, *self.at("a"), "adopt")
        self.run_program(*self.client, *self.at("b"), "adopt")
        self.assertEqual(self.read(*self.client), b"old\nmoved\n")

    def test_a_writer_without_etcd_has_to_adopt_the_log(self) -> None:
        plain = [CLIENT, *self.up("ab")]
        self.write(b"1", *plain[1:])
        self.stands(7, "an etcd coordinates it", *plain, "append")
        self.run_program(*plain, "adopt")
        self.run_program(*plain, "append", stdin=b"2")
        self.assertEqual(self.read(CLIENT, *self.at("b")), b"1\n2\n")
        self.stands(6, "adopt", *self.client, "append")

    def test_a_move_to_two_names_of_one_region_is_refused(self) -> None:
        self.write(b"1", *self.up("a"))
        second_name = f"{self.address}:7480"
        self.stands(2, "under another name", *self.client, *self.up("b", "-s", second_name),
                    "-s", second_name, "move")

    def test_a_move_follows_a_replica_to_another_port(self) -> None:
        writer = self.writer(*self.up("ab"))
        self.append(writer, 1, "1")
        self.down("b")
        del self.ports["b"]
        self.run_program(*self.client, *self.at("a"), *self.up("b"), "move")
        self.append(writer, 2, "2")
        self.assertEqual(self.read(CLIENT, *self.at("b")), b"1\n2\n")

    def test_damage_is_reported_shown_and_repaired(self) -> None:
        self.write(b"".join(b"%0200d\n" % number for number in range(100)), *self.up("ab"))
        whole = self.read(*self.client)
        for name, record in ("a", 3), ("b", 5):
            self.run_program(CLIENT, *self.at(name), "put", "-", "--force", "--offset",
                             4096 + 224 * (record - 1) + 30, stdin=b"X")
        done = self.run_program(*self.client, "read")
        self.assertEqual(done.stdout, whole)
        self.assertRegex(done.stderr, b"record [35] is damaged")
        self.assertRegex(self.run_program(*self.client, "info").stdout, b"record [35] is damaged")
        writer = self.writer()
        for name in "ab":
            writer.expect(f"damaged on {self.at(name)[1]}; repairing")
        wait_until(lambda: b"damaged" not in self.run_program(*self.client, "info").stdout)
        self.run_program(*self.client, "verify")
