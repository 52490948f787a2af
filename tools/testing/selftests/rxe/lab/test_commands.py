# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rxe-lab as a command: its rules' spelling and reach, its status, explore, and the fixture."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from kselftest import machine
from kselftest.shell import background
from lab.case import FOUND, NOBODY, LabCase, faults, lab

WRITER = ["example_mistakes", "reuse-send", "8", "mended"]
FIXTURE = Path(__file__).resolve().parents[4] / "programs/lab"


class CommandCase(LabCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))


class Rules(CommandCase):
    def test_a_slip_is_refused_with_the_right_spelling_before_the_command_starts(self):
        for rule, advice in {
                "eror": "did you mean 'error'", "error,opp=write": "did you mean 'op'",
                "error,op=wirte": "did you mean 'write'", "error,nth=0": "from 1",
                "error,status=REM_ACCESS": "did you mean 'REM_ACCESS_ERR'",
                "verb,op=regmr": "did you mean 'reg_mr'", "verb,errno=NOMEM": "'ENOMEM'",
                "drop,chance=10": "at most 1", "drop,chance=0,5": "not NAME=VALUE",
                "drop,ms=5": "ms does not apply to drop", "event": "type=port_down",
                "error,nth=1,nth=2": "twice", "": "choose from error, drop",
                "error,at=responder,status=RETRY_EXC_ERR": "but not with RETRY_EXC_ERR"}.items():
            with self.subTest(rule):
                outcome = lab("run", "--fault", rule, "--", "touch", self.folder / "started")
                self.assertEqual(outcome.status, 2)
                self.assertIn(advice, outcome.output)
        self.assertFalse((self.folder / "started").exists())

    def test_usual_spellings_work(self):
        outcome = lab("run", *faults(" Error, OP = IBV_WR_RDMA_WRITE+read, Nth=1, "
                                     "status=ibv_wc_rem_access_err\r"), "--", *WRITER)
        self.assertEqual(outcome.status, 1)
        self.assertIn("remote access error", outcome.output)


class Run(CommandCase):
    def test_the_commands_words_streams_and_status_pass_through(self):
        words = ["[a,b]", "--json", "--", "", "$x 'y'"]
        done = subprocess.run(["rxe-lab", "run", "--", "sh", "-c",
                               'cat; printf "<%s>" "$@"; exit 7', "sh", *words],
                              input="in", capture_output=True, text=True)
        self.assertEqual((done.returncode, done.stdout, done.stderr),
                         (7, "in" + "".join(f"<{word}>" for word in words), ""))
        self.assertEqual(lab("run", "--", "no-such-program").status, 127)
        self.assertIn("put the command after --", lab("run", "true").output)

    def test_a_signal_reaches_the_command(self):
        with background("rxe-lab", "run", "--", "sh", "-c", "echo up; exec sleep 99") as running:
            running.wait_until(lambda: "up\n" in running.output(), "the command")
            running.popen.terminate()
            self.assertEqual(running.popen.wait(), 128 + signal.SIGTERM)

    def test_a_rule_that_never_fires_fails_the_run_unless_it_has_a_chance(self):
        outcome = lab("run", *faults("error,nth=2"), "--", *WRITER)
        self.assertEqual((outcome.status, outcome.named("candidates")), (1, [1]))
        self.assertEqual(lab("run", *faults("error,op=read,chance=1"), "--", *WRITER).status, 0)

    def test_rules_reach_a_daemon_and_no_bystander(self):
        result = self.folder / "result"
        script = f"read -r _; (setsid sh -c 'sleep 0.2; {shlex.join(WRITER)}; echo $? >{result}' &)"
        with subprocess.Popen(["rxe-lab", "run", *faults("error"), "--", "sh", "-c",
                               f"echo; {script}; until [ -s {result} ]; do sleep 0.1; done"],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
            running.stdout.readline()
            self.assertEqual(subprocess.call(WRITER), 0)
            running.communicate(b"\n")
        self.assertEqual((running.returncode, result.read_text()), (0, "1\n"))

    def test_it_needs_root_and_runs_the_command_as_sudos_caller(self):
        refused = lab("run", "--", "true", user=NOBODY)
        self.assertEqual(refused.status, 1)
        self.assertIn("run it with sudo", refused.output)
        outcome = lab("run", *faults("hold"), "--", "sh", "-c",
                      f"id -u; id -G; {shlex.join(WRITER)} & rxe-lab release --wait 60; wait $!",
                      env={**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)})
        self.assertEqual(outcome.status, 0, outcome.output)
        self.assertIn(f"{NOBODY}\n{NOBODY}\nreleased 1 request\n", outcome.output)

    def test_another_user_cannot_release(self):
        running = self.enterContext(
            background("rxe-lab", "run", "--", "sh", "-c", "echo; sleep 99"))
        running.wait_until(running.output, "the command")
        self.assertEqual(lab("release").status, 0)
        self.assertIn("no 'rxe-lab run' of yours", lab("release", user=NOBODY).output)


class Explore(CommandCase):
    def explore(self, *bug, options=()):
        store = self.folder / "the store"
        return lab("explore", *options, "--check", f"example_uploader check '{store}'", "--",
                   "example_uploader", "upload", store, *bug)

    def finds(self, bug, kind, *options):
        outcome = self.explore(bug, options=options)
        self.assertEqual((outcome.status, outcome.named("kind")), (FOUND, [kind]), outcome.output)
        return outcome

    def test_it_finds_the_reused_buffer_and_replays_it(self):
        outcome = self.finds("reuse", "check", *faults("delay"))
        self.assertIn("slot 0 has bytes of record", outcome.output)
        replay = subprocess.run(outcome.named("command")[0], shell=True, capture_output=True,
                                text=True)
        self.assertEqual(replay.returncode, FOUND)
        self.assertIn("FAILED at delay,nth=1: the check ended with status 1", replay.stdout)

    def test_it_finds_the_hang(self):
        self.finds("hang", "hang", *faults("error"), "--timeout", 6)

    def test_it_finds_the_crash(self):
        self.assertEqual(self.finds("crash", "crash", *faults("verb,op=reg_mr")).named("point"),
                         [1, 2])

    def test_it_passes_the_mended_form(self):
        outcome = self.explore(options=[] if machine.is_slow() else ["--sample", 3])
        self.assertEqual(outcome.status, 0, outcome.output)
        self.assertEqual(outcome.events[-1], {"event": "explored", "unreached": 0,
                                              "points": 32 if machine.is_slow() else 9})

    def test_with_no_option_it_finds_each(self):
        machine.need_slow()
        for bug, kind in {"reuse": "check", "hang": "hang", "crash": "crash"}.items():
            self.finds(bug, kind)

    def test_it_refuses_what_would_show_nothing(self):
        for options, command, reason in ((faults("error,nth=1"), WRITER, "leave out nth"),
                                         (faults("error,op=read"), WRITER, "nothing to explore"),
                                         ([], ["false"], "before any fault")):
            outcome = lab("explore", *options, "--", *command)
            self.assertNotIn(outcome.status, (0, FOUND))
            self.assertIn(reason, outcome.output)


class Fixture(CommandCase):
    def test_it_passes_and_fails_tests(self):
        if not (FIXTURE / "rxe_lab.py").exists():
            self.skipTest("the fixture's source is not beside these tests")
        (self.folder / "test_it.py").write_text(f"""
import subprocess
pytest_plugins = ["rxe_lab"]

def test_run(rxe_lab):
    run = rxe_lab.run({WRITER}, "error,status=REM_OP_ERR", seed=3)
    assert (run.status, run.causes[0]) == (1, "injected") and "remote operation" in run.output
    assert "injected" in [incident["cause"] for incident in rxe_lab.why()]

def test_block(rxe_lab):
    with rxe_lab.faults("hold") as run, subprocess.Popen({WRITER}) as writer:
        assert rxe_lab.release(60) == 1
    assert writer.returncode == 0 and run.causes == ["injected"]

def test_explore(rxe_lab):
    assert rxe_lab.explore({WRITER}, "error", check=["test", "a b"]) == 1

def test_finding(rxe_lab):
    rxe_lab.run("example_mistakes no-fence", strict=True)

def test_unfired(rxe_lab):
    rxe_lab.run("true", "drop")

def test_failed_check(rxe_lab):
    rxe_lab.explore({WRITER}, "error", check='test "$RXE_LAB_STATUS" = 0')
""")
        output = subprocess.run([sys.executable, "-m", "pytest", "-q", "--tb=short"],
                                cwd=self.folder,
                                env={**os.environ, "PYTHONPATH": str(FIXTURE),
                                     "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
                                capture_output=True, text=True).stdout
        for words in ("3 failed, 3 passed", "fix: set IBV_SEND_FENCE",
                      "the rule 'drop' never fired",
                      "replay: rxe-lab explore --fault error --point 1"):
            self.assertIn(words, output)
