# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Our library, programs and plugin, under each fault at each point, and in strict mode."""

import os
import tempfile
from pathlib import Path

from kselftest import machine
from lab.case import LabCase, faults, lab

RULES = ["error", "error,at=responder", "error,op=recv", "verb", "silence", "rnr,times=100",
         "event,type=qp_fatal", "event,type=cq_overflow", "event,type=device_fatal", "delay,ms=300"]
# A server may fail to start, and the client then fails too.
SERVE = """
    serve() {
        rm -f "$1" "$1.out"
        rdma_flush_server -s "$HOST" -p "$2" -m "$1" --size 1M >"$1.out" 2>&1 &
        until grep -qs listening "$1.out"; do
            kill -0 $! 2>/dev/null || { wait $!; exit; }
            sleep 0.05
        done
        servers="$servers $!"
    }
    finish() {
        status=$?
        kill $servers
        for server in $servers; do wait $server; [ $? -lt 128 ] || kill -ABRT $$; done
        exit $status
    }
"""
# Each is a workload and its check: what was reported as done must be there.
WORKLOADS = {
    "put": ("serve a 7601; rdma_flush_client -s $HOST -p 7601 put data; finish",
            'test "$RXE_LAB_STATUS" != 0 || cmp -n 20000 data a'),
    "log": ("""rm -f acknowledged; serve a 7601; serve b 7602
               printf 'first-record\\nsecond-record\\n' | rdma_flush_client --json \\
                   -s $HOST:7601 -s $HOST:7602 append --batch 1 >acknowledged; finish""",
            """for pair in 1:first 2:second; do
                   ! grep -qs "acknowledged.:${pair%:*}" acknowledged ||
                       { grep -q ${pair#*:}-record a && grep -q ${pair#*:}-record b; } || exit
               done
               test "$RXE_LAB_STATUS" != 0 || grep -q 2 acknowledged"""),
    "plugin": ("""serve a 7601
                  nbdkit -U - --run 'nbdcopy --flush --connections=1 data "$uri"' rflush \\
                      server=$HOST:7601 reconnect=3; finish""",
               'test "$RXE_LAB_STATUS" != 0 || cmp -n 20000 data a'),
}


class OwnPrograms(LabCase):
    def setUp(self):
        super().setUp()
        machine.need_program("nbdkit", "nbdkit-plugin-rflush")
        folder = self.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp"))
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder)
        Path("data").write_bytes(self.random.randbytes(20000))
        os.environ["HOST"] = machine.address(machine.peer_device())

    def explore(self, name, *quick):
        workload, check = WORKLOADS[name]
        rules = [*faults(*RULES), "--sample", 40] if machine.is_slow() else quick
        outcome = lab("explore", *rules, "--keep-going", "--timeout", 100, "--check", check, "--",
                      "sh", "-c", SERVE + workload)
        print(outcome.events[-1])
        self.assertEqual(outcome.status, 0, [event for event in outcome.events
                                             if event.get("event") != "passed"])

    def test_the_client_and_the_server_survive_faults(self):
        self.explore("put", *faults("error", "verb"), "--sample", 2)

    def test_the_log_survives_faults(self):
        self.explore("log", *faults("error"), "--sample", 2)

    def test_the_plugin_survives_faults(self):
        # One of these comes after nbdkit has forked, when the plugin can no longer refuse to start.
        self.explore("plugin", *faults("verb,op=reg_mr"))

    def test_strict_mode_finds_nothing(self):
        workloads = {name: f"({workload}) && {{ {check}; }}"
                     for name, (workload, check) in WORKLOADS.items()}
        workloads["bench"] = ('rflush-bench --local -s $HOST --overwrite "$RXE_DAX" --count 30 '
                              "--op write-flush,write-send,read,send,append "
                              "--size 64,4K --depth 1,4")
        for name, script in workloads.items():
            with self.subTest(name):
                outcome = lab("run", "--strict", "--reorder", "--limits", "--", "sh", "-c",
                              SERVE + script, env={**os.environ, "RXE_LAB_STATUS": "0"})
                self.assertEqual(outcome.status, 0, outcome.output)
                self.assertNotIn("unchecked", outcome.named("event"))

    def test_the_librarys_error_has_the_cause(self):
        outcome = lab("run", *faults("error,op=write"), "--", "sh", "-c",
                      SERVE + WORKLOADS["put"][0])
        self.assertIn("(vendor_err 0x1701: rxe-lab injected this fault)", outcome.output)
