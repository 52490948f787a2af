# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The client, and the example store, on a log that etcd coordinates."""

import base64
import contextlib
import http.client
import json
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any

from kselftest import etcd, machine, shell
from kselftest.waiting import wait_until
from test_programs import Case

CLIENT = "rdma_flush_client"
CERTIFICATES = Path(__file__).parents[3] / "rflush/certificates.sh"
# For a loaded machine: no test here is about how soon a silent peer is given up.
PATIENT = ["--etcd-timeout", "20", "--lease", "600", "--replica-timeout", "60"]


class Etcd:
    """One for all the tests, which serves both plainly and by TLS."""

    url: str
    tls_url: str
    folder: Path


def setUpModule() -> None:
    machine.need_program("openssl", "openssl")
    if not CERTIFICATES.exists():
        raise unittest.SkipTest("these tests run only in the checkout")
    Etcd.folder = pem = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    shell.run(CERTIFICATES, pem)
    Etcd.url, Etcd.tls_url = unittest.enterModuleContext(etcd.running(
        pem / "data", "--cert-file", pem / "server.pem", "--key-file", pem / "server.key",
        "--trusted-ca-file", pem / "ca.pem", "--client-cert-auth", schemes=["http", "https"]))


class Running:
    """A program whose input stays open."""

    def __init__(self, stack: contextlib.ExitStack, folder: Path, *command: object) -> None:
        self._output, self._errors = (
            stack.enter_context(tempfile.NamedTemporaryFile(dir=folder)) for _ in range(2))
        self.popen = stack.enter_context(subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=self._output,
            stderr=self._errors, bufsize=0,
            # A shell that ran the tests in the background has left it ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)))
        stack.callback(self.popen.kill)

    def send(self, *lines: str) -> None:
        assert self.popen.stdin
        self.popen.stdin.write("".join(line + "\n" for line in lines).encode())

    def lines(self) -> list[str]:
        return Path(self._output.name).read_text().split("\n")[:-1]

    def objects(self) -> list[Any]:
        return [json.loads(line) for line in self.lines()]

    def errors(self) -> str:
        return Path(self._errors.name).read_text()

    def expect(self, text: str) -> None:
        def printed() -> bool:
            return text in "\n".join([*self.lines(), self.errors()])
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self.popen.poll() is not None or printed())
        assert printed(), f"no {text} in {self.lines()[-5:]} or {self.errors()}"

    def finish(self) -> int:
        self.popen.communicate()
        return self.popen.returncode


class EtcdCase(Case):
    def setUp(self) -> None:
        super().setUp()
        self.name = self.folder.name
        self.client = [CLIENT, "--etcd", Etcd.url, "--name", self.name, *PATIENT]

    def replicas(self, names: str, size: str = "64K") -> list[str]:
        return [word for name in names
                for word in self.serve("-m", self.folder / name, "--size", size)[1:]]

    def start(self, *command: object) -> Running:
        return Running(self.stack, self.folder, *command)

    def writer(self, *options: object) -> Running:
        writer = self.start(*self.client, "append", "--json", *options)
        writer.expect('"epoch"')
        return writer

    def append(self, writer: Running, last: int, *lines: str) -> None:
        writer.send(*lines)
        writer.expect(f'{{"acknowledged":{last}}}')

    def change_lease(self, method: str, **more: str) -> None:
        fields = {"key": f"/rflush/{self.name}/writer", **more}
        body = json.dumps({name: base64.b64encode(text.encode()).decode()
                           for name, text in fields.items()})
        with contextlib.closing(http.client.HTTPConnection(Etcd.url.split("/")[-1])) as gateway:
            gateway.request("POST", f"/v3/kv/{method}", body)
            self.assertEqual(gateway.getresponse().status, 200)

    def end_lease(self) -> None:
        self.change_lease("deleterange")

    def hold_standbys_off(self) -> None:
        """Until end_lease(), however slow the writer is."""
        self.change_lease("put", value="the test")


class WithEtcd(EtcdCase):
    def test_base64_carries_every_byte(self) -> None:
        lines = b"".join(base64.b64encode(record) + b"\n" for record in (bytes(range(256)), b""))
        self.run_program(*self.client, *self.replicas("a"), "append", "--base64", stdin=lines)
        self.assertEqual(self.run_program(*self.client, "read", "--base64").stdout, lines)
        self.assertEqual(self.run_program(*self.client, "read").stdout, bytes(range(256)) + b"\n\n")

    def test_a_follower_goes_on_as_standbys_take_over(self) -> None:
        follower = self.start(CLIENT, "read", "--follow", "--json", *self.client[1:])
        writer = self.writer(*self.replicas("ab"))
        for number, stop in enumerate([signal.SIGTERM, signal.SIGINT], 1):
            self.append(writer, number, f"from {number}")
            standby = self.start(*self.client, "append", "--json")
            standby.expect('{"notice":')
            self.assertEqual(standby.lines(), [])
            writer.popen.send_signal(stop)
            self.assertEqual(writer.popen.wait(), -stop)
            standby.expect(f'"next":{number + 1}')  # long before the lease would end
            writer = standby
        self.append(writer, 3, "from 3")
        follower.expect("from 3")
        self.assertEqual(follower.objects(),
                         [{"sequence": n, "epoch": n, "data": f"from {n}"} for n in (1, 2, 3)])
        late = self.start(*self.client, "read", "--follow", "--from", 3)
        late.expect("from 3")
        self.assertEqual(late.lines(), ["from 3"])

    def test_a_follower_of_an_empty_log_rests_between_looks(self) -> None:
        writer = self.writer(*self.replicas("a"))
        self.append(writer, 1, "trimmed")
        self.objects(*self.client, "trim", 2)
        device = machine.device()

        def time_for(packets: int) -> float:
            start, before = time.monotonic(), machine.counter(device, "sent_pkts")
            wait_until(lambda: machine.counter(device, "sent_pkts") > before + packets)
            return time.monotonic() - start

        follower = self.start(*self.client, "read", "--follow")
        time_for(50)
        self.assertGreater(time_for(200), 1.2)  # A look is two packets at most, and a rest 16 ms.
        self.append(writer, 2, "seen")
        follower.expect("seen")

    def test_an_idle_writer_that_is_replaced_ends(self) -> None:
        old = self.writer(*self.replicas("a"))
        self.append(old, 1, "one")
        old.popen.send_signal(signal.SIGSTOP)
        self.end_lease()
        self.append(self.writer(), 2, "two")
        old.popen.send_signal(signal.SIGCONT)
        old.expect("stale writer")
        self.assertEqual(old.popen.wait(), 7)

    def test_batches_before_one_that_does_not_fit_are_acknowledged_in_order(self) -> None:
        lines = b"".join(b"%d\n" % number for number in range(50))
        self.assertEqual(
            self.objects(*self.client, *self.replicas("a", "8K"), "append", "--batch", 10,
                         stdin=lines + b"x" * 5000, status=5),
            [{"epoch": 1, "next": 1}, *({"acknowledged": last} for last in range(10, 51, 10))])
        self.assertEqual(self.run_program(*self.client, "read").stdout, lines)

    def test_a_log_moves_to_larger_regions_while_appends_go_on(self) -> None:
        small, large = self.replicas("ab", "32K"), self.replicas("cd", "256K")
        writer = self.writer(*small)
        move = self.start(*self.client, "move", *large, "--json")
        records: list[str] = []
        while move.popen.poll() is None and len(records) < 500:
            records.append(str(len(records)))
            self.append(writer, len(records), records[-1])
        self.assertEqual((move.finish(), move.objects()[-1]), (0, {"moved": True}))
        records.append("more than the small regions hold" * 2000)
        self.append(writer, len(records), records[-1])
        self.assertEqual(writer.finish(), 0)
        self.assertEqual(self.run_program(*self.client, "read").stdout.decode().splitlines(),
                         records)
        self.assertCountEqual([(one["server"], one["last"])
                               for one in self.objects(*self.client, "verify")],
                              [(server, len(records)) for server in large[1::2]])

    def test_the_writer_or_the_next_one_trims_and_moves(self) -> None:
        writer = self.writer(*self.replicas("a"))
        self.append(writer, 3, "1", "2", "3")
        self.assertEqual(self.objects(*self.client, "trim", 2), [{"first": 2, "last": 3}])
        self.assertEqual(writer.finish(), 0)
        self.refused(5, "starts at record 2", *self.client, "read", "--follow", "--from", 1)
        other = self.replicas("b")
        for request in ["trim", "3"], ["move", *other]:
            self.assertEqual(self.objects(*self.client, *request)[-1], {"pending": True})
        self.writer()
        wait_until(lambda: [(one.get("server"), one.get("first"))
                            for one in self.objects(*self.client, "info")]
                   == [(None, 3), (other[1], 3)], "the trim and the move")

    def test_info_shows_a_lost_replica_and_appends_wait_for_the_minimum(self) -> None:
        replicas = self.replicas("ab")
        writer = self.start(*self.client[:-2], "--replica-timeout", 1, "--min-replicas", 1,
                            *replicas, "append", "--json")
        writer.expect('"epoch"')
        self.server.popen.kill()
        self.append(writer, 1, "12345678")
        log, kept, lost = self.objects(*self.client, "info")
        self.assertIn(str(writer.popen.pid), log.pop("writer"))
        self.assertEqual(log, {"epoch": writer.objects()[0]["epoch"], "first": 1, "last": 1,
                               "free": kept["capacity"] - 32})
        self.assertEqual([(one["server"], one["state"]) for one in (kept, lost)],
                         [(replicas[1], "in sync"), (replicas[3], "unreachable")])
        self.assertEqual(writer.finish(), 0)
        strict = self.start(*self.client, "append")
        strict.send("needs two")
        strict.expect(replicas[3])
        self.assertNotIn("acknowledged 2", strict.lines())

    def test_tls_behind_an_endpoint_that_is_dead(self) -> None:
        [dead] = etcd.free_urls("https")
        client = [CLIENT, "--name", self.name, *PATIENT, "--etcd", f"{dead},{Etcd.tls_url}"]
        trust = ["--etcd-cacert", Etcd.folder / "ca.pem"]
        identity = ["--etcd-cert", Etcd.folder / "client.pem",
                    "--etcd-key", Etcd.folder / "client.key"]
        self.run_program(*client, *trust, *identity, *self.replicas("a"), "append", stdin=b"one\n")
        self.assertEqual(self.run_program(*self.client, "read").stdout, b"one\n")
        self.refused(1, "certificate is not trusted", *client[:-1], Etcd.tls_url, *identity,
                     "append")
        self.refused(3, dead, *client[:-1], dead, "info")

    def test_mistakes(self) -> None:
        plain = [CLIENT, "-s", self.address]
        for status, message, command in [
                (2, "--follow needs --etcd: .*acknowledged", [*plain, "read", "--follow"]),
                (2, "move needs --etcd", [*plain, "move"]),
                (2, "--lease requires --etcd", [*plain, "append", "--lease", "5"]),
                (2, "--etcd requires --name", [*self.client[:3], "info"]),
                (2, "--server is required", [CLIENT, "info"]),
                (2, "move needs a --server", [*self.client, "move"]),
                (2, "adopt needs a --server", [*self.client, "adopt"]),
                (2, "--epoch excludes --etcd", [*self.client, "append", "--epoch", "5"]),
                (2, "take --etcd", [*self.client, "erase", "--force"]),
                (7, "without replicas", [*self.client, "append"]),
                *((7, self.name, [*self.client, command])
                  for command in ("info", "read", "verify"))]:
            with self.subTest(message):
                self.refused(status, message, *command)


class KvStore(EtcdCase):
    def test_it_outlives_its_writers(self) -> None:
        machine.need_program("example_kv_store", "the examples, by building tools/")
        store = ["example_kv_store", Etcd.url, self.name, *self.replicas("ab", "16K")[1::2]]
        first = self.start(*store)
        first.expect("writer")
        # Far more than the log holds, so it takes snapshots, and only they have the first key.
        first.send("old=1", "gone=1", *(f"count={n}" for n in range(500)), "gone=", "sent=all")
        first.expect("sent=all")
        self.hold_standbys_off()
        second = self.start(*store)
        second.expect("sent=all")
        self.assertNotIn("writer", second.lines())

        def answers(writer: Running, mark: str) -> list[str]:
            writer.send("old", "gone", "count", f"mark={mark}")
            writer.expect(f"mark={mark}")
            return [line.split()[1] for line in writer.lines()[-4:-1]]

        first.popen.send_signal(signal.SIGSTOP)
        self.end_lease()
        self.assertEqual(answers(second, "second"), ["old=1", "gone=", "count=499"])
        second.send("old=", *(f"count={n}" for n in range(250)), "sent=more")
        second.expect("sent=more")
        self.hold_standbys_off()
        first.popen.send_signal(signal.SIGCONT)
        first.expect("replaced:")
        second.popen.kill()
        self.end_lease()
        self.assertEqual(answers(first, "first"), ["old=", "gone=", "count=249"])
        self.assertEqual(first.finish(), 0)
