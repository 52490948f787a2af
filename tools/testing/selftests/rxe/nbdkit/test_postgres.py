# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""PostgreSQL under pgbench, on ext4 on /dev/nbd0, while its server comes and goes."""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

from faults.netem import netem
from kselftest import machine, shell
from kselftest.waiting import wait_until
from nbdkit.case import Case
from rig.device import Device

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
OUTAGE_SECONDS = 20
COLD_ROWS = 10_000
# With few buffers, pages leave PostgreSQL soon, and are not written a second time.
SETTINGS = "-c shared_buffers=1MB -c listen_addresses= -c max_wal_size=48MB -c autovacuum=off"


def write_back(file):
    """As the kernel does in the background: the writes complete, and no flush follows."""
    wait_write_and_wait = 7
    with open(file, "rb") as opened:
        assert ctypes.CDLL(None).sync_file_range(opened.fileno(), ctypes.c_int64(0),
                                                 ctypes.c_int64(0), wait_write_and_wait) == 0


class Postgres(Case):
    def setUp(self):
        machine.need_slow()
        if PROGRAMS is None:
            machine.lacks("PostgreSQL", "postgresql")
        super().setUp()
        machine.expect_kernel_message("EXT4-fs")
        self.watch()
        self.server = self.start()
        self.nbdkit = self.export(self.server)
        self.device = self.attach(self.nbdkit)
        self.place = self.folder / "mount"
        self.place.mkdir()
        self.data = self.place / "data"
        shutil.chown(self.folder, "postgres")
        os.chdir(self.folder)
        self.cold_tables = []

    def start(self, at=None):
        return self.serve("-m", machine.dax(), "--size", "240M", "--state", self.folder / "state",
                          at=at)

    def command(self, program, *words):
        return ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "env",
                f"PGHOST={self.folder}", f"PGDATA={self.data}", "PGUSER=postgres", "LC_ALL=C",
                PROGRAMS / program, *words]

    def sql(self, query):
        return shell.run(*self.command("psql", "-XAtqc", query)).strip()

    @contextlib.contextmanager
    def mounted(self):
        shell.run("mount", "-o", "commit=600", self.device, self.place)
        try:
            yield
        finally:
            shell.run("umount", self.place)

    @contextlib.contextmanager
    def database(self):
        log = self.folder / "log"
        shell.run(*self.command("pg_ctl", "start", "-t", 300, "-l", log, "-o",
                                f"{SETTINGS} -k {self.folder}"))
        try:
            yield
        finally:
            subprocess.call(self.command("pg_ctl", "stop", "-t", "300"))
        self.assertNotRegex(log.read_text(), "PANIC|FATAL|ERROR|WARNING")

    def await_commits(self, pgbench):
        def commits():
            return int(self.sql("SELECT count(*) FROM pgbench_history"))

        before = commits()
        pgbench.wait_until(lambda: commits() > before + 20, "more commits")

    def leave_writes_unflushed(self, pgbench):
        """Each commit flushes the whole device, so pgbench has to pause for that."""
        def try_once():
            table = f"cold{len(self.cold_tables)}"
            self.cold_tables.append(table)
            self.sql(f"CREATE TABLE {table} AS SELECT n, repeat('x', 200) "
                     f"FROM generate_series(1, {COLD_ROWS}) n")
            write_back(self.data / self.sql(f"SELECT pg_relation_filepath('{table}')"))
            return self.at_risk() > 0

        pgbench.popen.send_signal(signal.SIGSTOP)
        wait_until(try_once, "unflushed writes", 300)

    def stop_server(self):
        self.server.process.popen.terminate()
        self.server.process.finish()
        self.server = self.start(self.server.address)

    def cut_power(self):
        self.powercut("cut", "--kill", "--lose", "all")
        self.server.process.popen.wait()
        self.server = self.start(self.server.address)

    def cut_network(self):
        with netem("loss 100%", Device(machine.device()), Device(machine.peer_device())):
            time.sleep(OUTAGE_SECONDS)

    def run_pgbench(self):
        """Gives the number of transactions that it has seen committed."""
        with shell.background(*self.command("pgbench", "-n", "-c", 4, "-T", 3000)) as pgbench:
            self.await_commits(pgbench)
            for mishap in self.stop_server, self.cut_power, self.cut_network:
                mishap()
                self.await_commits(pgbench)
            self.leave_writes_unflushed(pgbench)
            self.cut_power()
            pgbench.popen.send_signal(signal.SIGCONT)
            self.await_commits(pgbench)
            pgbench.popen.send_signal(signal.SIGALRM)  # its time is up
            report = pgbench.finish()
        print(report, self.nbdkit.process.output())
        self.assertIn("number of failed transactions: 0 ", report)
        self.assertEqual(self.nbdkit.process.output().count("is back"), 4)
        return int(re.findall(r"actually processed: (\d+)", report)[0])

    def test_no_error_and_no_lost_commit(self):
        shell.run("mkfs.ext4", "-qF", "-b4096", "-N4096", "-Enodiscard,lazy_itable_init=0",
                  self.device)
        with self.mounted():
            shutil.chown(self.place, "postgres")
            shell.run(*self.command("initdb", "--data-checksums", "--wal-segsize=1", "--no-sync"))
            with self.database():
                shell.run(*self.command("pgbench", "-iq"))
                committed = self.run_pgbench()
        # After a new mount, everything comes from the server.
        with self.mounted(), self.database():
            for table in self.cold_tables:
                self.assertEqual(self.sql(f"SELECT count(*) FROM {table}"), str(COLD_ROWS),
                                 "committed rows are lost")
            self.assertEqual(self.sql(
                "SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts) "
                "FROM pgbench_history"), f"{committed}|t", "committed rows are lost")
        shell.run("e2fsck", "-fn", self.device)
