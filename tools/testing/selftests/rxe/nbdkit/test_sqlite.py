# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""SQLite on ext4 on /dev/nbd0, through power cuts that lose what was not flushed."""

import contextlib
import subprocess

from kselftest import machine, shell
from nbdkit.case import Case, kill

# Too few to wrap ext4's journal, whose superblock a cut could then tear.
MOST_TRANSACTIONS = 150
TRANSACTION = """BEGIN; INSERT INTO ledger(filler) VALUES (randomblob(3000));
                 UPDATE total SET rows = rows + 1; COMMIT; SELECT rows FROM total;"""
# ext4 commits its journal with FUA, which flushes every earlier write too. A transaction depends on
# plain flushes only while no file grows, so the database starts with free pages, and its
# write-ahead log starts over after a few commits.
SCHEMA = """CREATE TABLE ledger(id INTEGER PRIMARY KEY, filler);
            CREATE TABLE total(rows); INSERT INTO total VALUES (0);
            CREATE TABLE spare AS SELECT zeroblob(1000000); DROP TABLE spare"""


class Sqlite(Case):
    @contextlib.contextmanager
    def mounted(self, make=False):
        server = self.serve_dax("128M")
        export = self.export(server, "timeout=90")
        device, place = self.attach(export), self.folder / "mount"
        place.mkdir(exist_ok=True)
        if make:
            shell.run("mkfs.ext4", "-qF", "-b4096", "-N64", "-Jsize=32", "-Elazy_journal_init=1",
                      device)
        shell.run("mount", "-o", "commit=600", device, place)
        try:
            yield place / "db", export
        finally:
            shell.run("umount", place)
            self.detach()
            kill(export.process)
            kill(server.process)

    def commit_until_cut(self, database, export, mode, seed):
        """Gives the number of rows that SQLite has reported as committed."""
        script = self.folder / "script"
        script.write_text(f".output /dev/null\nPRAGMA journal_mode={mode};\n"
                          "PRAGMA wal_autocheckpoint=4;\n.output\n"
                          "PRAGMA synchronous=EXTRA;\n" + f"{TRANSACTION}\n" * MOST_TRANSACTIONS)
        with shell.background("stdbuf", "-oL", "sqlite3", "-bail", database,
                              f".read {script}") as writer:
            writer.wait_until(lambda: len(writer.output().split()) > 2 + seed, "some commits")
            self.powercut("cut", "--kill", "--lose",
                          *(["some", "--seed", seed] if seed % 2 else ["all"]))
            # The server is dead, so these only spare the wait for it.
            kill(export.process)
            self.detach()
            writer.popen.wait()
            return max(int(line) for line in writer.output().splitlines() if line.isdigit())

    def check(self, database, committed):
        found = subprocess.run(
            ["sqlite3", database, "PRAGMA integrity_check",
             f"SELECT count(*) >= {committed}, count(*) = (SELECT rows FROM total) FROM ledger"],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
        self.assertEqual(found, "ok\n1|1\n", f"the cut damaged {committed} committed transactions")

    def test_every_commit_survives(self):
        machine.need_program("sqlite3", "sqlite3")
        machine.expect_kernel_message("EXT4-fs|JBD2|I/O error|Aborting journal|suppressed")
        with self.mounted(make=True) as (database, _):
            shell.run("sqlite3", database, SCHEMA)
        self.watch()
        committed = 0
        for seed in range(12 if machine.is_slow() else 2):
            with self.mounted() as (database, export):
                self.check(database, committed)
                mode = ("WAL", "DELETE", "DELETE", "WAL")[seed % 4]
                committed = self.commit_until_cut(database, export, mode, seed)
        with self.mounted() as (database, _):
            self.check(database, committed)
