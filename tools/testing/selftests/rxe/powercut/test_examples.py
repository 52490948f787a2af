# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rflush-powercut finds each bug that is planted in the example store, and none without one."""

import json
import shlex
import subprocess
import tempfile
from pathlib import Path

from disk.case import DiskCase
from kselftest import machine, shell
from rig.case import Case
from rig.filesystem import EXT4_DISK

FOUND = 6
RECORDS, COMMIT, WIDE_COMMIT = 128, 0, 64  # offsets in the store
RECORD_SIZE = 128
# An append is two updates and two FLUSHes, each with a response.
POINTS_PER_RECORD = 8
ALL_LOST = "records acknowledged: 2, recovered: 0"
DAMAGED = "record 1 is committed, but damaged"


def powercut(status, *arguments):
    """Its events, by their kind."""
    done = subprocess.run(["rflush-powercut", "--json", *arguments], text=True,
                          capture_output=True)
    print(done.stdout, done.stderr)
    if done.returncode != status:
        raise AssertionError(f"the status is {done.returncode}, not {status}")
    events = {}
    for event in map(json.loads, done.stdout.splitlines()):
        events.setdefault(event["event"], []).append(event)
    return events


def fields(events, *names):
    return [tuple(event[name] for name in names) for event in events]


class StoreCase(Case):
    def memory(self):
        return machine.dax()

    def setUp(self):
        super().setUp()
        machine.need_scratch()
        for program in "rflush-powercut", "example_store_client":
            machine.need_program(program, "the programs and examples, by building tools/")
        self.device = machine.device()
        self.address = machine.address(self.device)
        self.store = self.memory()
        self.acknowledged = Path(self.enterContext(tempfile.TemporaryDirectory())) / "acknowledged"
        powercut(0, "watch", self.device)
        self.addCleanup(powercut, 0, "stop", self.device)

    def explore_options(self, client_options):
        store, acknowledged = shlex.quote(self.store), shlex.quote(str(self.acknowledged))
        return ["explore", self.device, "--reset", f"example_store_erase {store}",
                "--run", f"example_store_server {self.address} {store} & "
                         f"example_store_client {self.address} {client_options} >{acknowledged}",
                "--check", f"example_store_check {store} {acknowledged}"]

    def assert_caught(self, bug, complaint):
        """With default options. Returns what was lost."""
        events = powercut(FOUND, *self.explore_options(f"--bug {bug}"))
        self.assertEqual(fields(events["failed"], "output"), [(complaint,)])
        return events["lost"]

    def assert_all_is_lost(self, bug, near_miss):
        self.assertEqual(
            fields(self.assert_caught(bug, ALL_LOST), "operation", "offset", "length", "near_miss"),
            [("WRITE", RECORDS, RECORD_SIZE, near_miss), ("ATOMIC WRITE", COMMIT, 8, near_miss),
             ("WRITE", RECORDS + RECORD_SIZE, RECORD_SIZE, near_miss),
             ("ATOMIC WRITE", COMMIT, 8, near_miss)])

    def assert_mended_form_passes(self, records):
        events = powercut(0, *self.explore_options(f"--records {records}"))
        self.assertEqual(fields(events["explored"], "points"),
                         [(records * POINTS_PER_RECORD + 1,)])


class PlantedBugs:
    def test_a_missing_flush_is_caught(self):
        self.assert_all_is_lost("no-flush", "none")

    def test_a_global_flush_is_caught(self):
        self.assert_all_is_lost("global", "global only")

    def test_a_flush_on_another_qp_is_caught(self):
        self.assert_all_is_lost("other-qp", "another QP")

    def test_a_read_in_place_of_a_flush_is_caught(self):
        self.assert_all_is_lost("read", "none")

    def test_a_short_range_is_caught(self):
        self.assertEqual(
            fields(self.assert_caught("short-range", DAMAGED), "offset", "length", "near_miss"),
            [(RECORDS + number * RECORD_SIZE - 8, 8, "another range") for number in (1, 2)])

    def test_a_commit_before_the_flush_of_its_data_is_caught(self):
        lost = self.assert_caught("early-commit", DAMAGED)
        self.assertEqual(set(fields(lost, "operation")), {("WRITE",)})

    def test_a_commit_of_16_bytes_is_caught(self):
        lost = self.assert_caught("wide-commit",
                                  "the commit is torn: its count and its checksum disagree")
        self.assertIn(fields(lost, "offset", "length"),
                      [[(WIDE_COMMIT, 8)], [(WIDE_COMMIT + 8, 8)]])

    def test_the_mended_form_passes(self):
        self.assert_mended_form_passes(records=2)


class Examples(PlantedBugs, StoreCase):
    def test_the_replay_command_fails_in_the_same_way(self):
        first = subprocess.run(["rflush-powercut", *self.explore_options("--bug early-commit")],
                               text=True, capture_output=True)
        self.assertEqual(first.returncode, FOUND, first)
        failure, command = first.stdout[first.stdout.index("FAILED"):].split("replay: ")
        self.assertIn("--lose some --seed", command)
        again = subprocess.run(command, shell=True, text=True, capture_output=True)
        self.assertEqual(again.returncode, FOUND, again)

        def story(text):
            """Keys, processes and QPs differ from run to run."""
            return [line.split(" (rkey")[0] for line in text.splitlines()]

        self.assertEqual(story(again.stdout), story(f"{failure}replay: {command}"))

    def test_without_a_cut_no_bug_shows_but_report_names_the_near_miss(self):
        for bug, near_misses in (("none", set()), ("no-flush", {"none"}),
                                 ("global", {"global only"}), ("other-qp", {"another QP"}),
                                 ("short-range", {"another range"})):
            with self.subTest(bug):
                powercut(0, "stop", self.device)
                powercut(0, "watch", self.device)
                shell.run("example_store_erase", self.store)
                with shell.background("example_store_server", self.address, self.store):
                    self.acknowledged.write_text(
                        shell.run("example_store_client", self.address, "--bug", bug))
                    events = powercut(FOUND if near_misses else 0, "report", self.device)
                self.assertEqual({one["near_miss"] for one in events.get("at risk", [])},
                                 near_misses)
                self.assertIn("acknowledged: 2, recovered: 2",
                              shell.run("example_store_check", self.store, self.acknowledged))


class DiskStoreCase(StoreCase, DiskCase):
    def memory(self):
        return str(self.filesystem(EXT4_DISK).root / "store")


class ExamplesOnDisk(DiskStoreCase):
    def test_a_file_tells_a_missing_flush_from_the_mended_form(self):
        self.assert_all_is_lost("no-flush", "none")
        self.assert_mended_form_passes(records=1)


class AllExamplesOnDisk(PlantedBugs, DiskStoreCase):
    def setUp(self):
        machine.need_slow()
        super().setUp()
