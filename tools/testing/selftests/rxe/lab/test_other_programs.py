# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Other people's programs: no false alarm in strict mode, and the right data under faults."""

import sys
from pathlib import Path

from clients import test_nvme
from clients.test_programs import PORT
from kselftest import machine
from kselftest.waiting import wait_until
from lab.case import LabCase, Session, faults, lab

RUNNER = [sys.executable, Path(__file__).resolve().parents[1] / "run.py"]


class NoFalseAlarm(LabCase):
    """These run the tests of other groups, which check the programs' results."""

    def passes(self, *command):
        outcome = lab("run", "--strict", "--", *command)
        self.assertEqual(outcome.status, 0, "\n".join(
            line for line in outcome.output.splitlines()
            if not line.startswith('{"') or '"finding"' in line))
        self.assertNotIn("unchecked", outcome.named("event"))
        print(*(line for line in outcome.output.splitlines() if "Totals" in line))

    def test_ping_pong_and_rping(self):
        self.passes(*RUNNER, "clients/Pingpong", "clients/Cm.test_rping")

    def test_the_other_examples_and_perftest(self):
        machine.need_slow()
        self.passes(*RUNNER, "clients/Cm", "clients/Perftest", "--without", "*1000*")

    def test_ucx_open_mpi_libfabric_and_librpma(self):
        machine.need_slow()
        self.passes(*RUNNER, "clients/Middleware", "clients/OpenMpi", "clients/Librpma")

    def test_the_pyverbs_suite(self):
        machine.need_slow()
        # That test posts six SENDs and shrinks their CQ to one entry without awaiting them.
        # So the overflow that strict mode finds there is true.
        self.passes(*RUNNER, "rdma_core", "--without", "*.test_resize_cq")

    def test_fio(self):
        machine.need_slow()
        machine.need_program("fio", "fio")
        fio = (f"fio --name=rdma --ioengine=rdma --port={PORT} --bs=64k --size=2m "
               "--clocksource=clock_gettime")
        # fio sends without flow control or RNR retries, so its engines/rdma.c asks for
        # a deeper queue at the receiver. With 32, every message has its receive.
        host = machine.address(machine.peer_device())
        for verb in "write", "read", "send":
            with self.subTest(verb):
                self.passes("sh", "-ec", f"""{fio} --rw=read --iodepth=32 & server=$!
                    until rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done
                    {fio} --rw=write --iodepth=8 --verb={verb} --hostname={host}
                    wait $server""")


class NvmeUnderFaults(test_nvme.Nvme):
    test_fio_verifies_before_and_after_the_target_returns = None
    test_fio_verifies_with_a_shared_receive_queue = None

    def test_fio_verifies_under_drops_delays_and_qp_errors(self):
        machine.need_program("rxe-lab", "rxe-lab")
        machine.expect_kernel_message(r"^(nvme\S*|block nvme\S*): ")
        self.connect()
        session = Session("--all", *faults("drop,nth=5,every=61",
                                           "drop,at=responder,nth=9,every=67",
                                           "delay,ms=20,every=23", "error,op=read,nth=12",
                                           "event,type=qp_fatal,op=write,nth=12"))
        try:
            self.write_and_verify()
        finally:
            outcome = session.end()
        self.assertEqual(outcome.status, 0, outcome.output)
        self.assertEqual({event["process"] for event in outcome.events if "fault" in event},
                         {"kernel"})
        wait_until(self.is_live, "the host to reconnect")
        self.fio("--verify_only")


class UcxUnderFaults(LabCase):
    def mpi(self, *rules):
        """The ranks verify what they receive, and their test counts those that have."""
        return lab("run", *faults(*rules), "--", *RUNNER, "clients/OpenMpi")

    def test_messages_are_right_under_drops_and_delays(self):
        machine.need_slow()
        outcome = self.mpi("drop,nth=2,every=7", "drop,at=responder,nth=3,every=11",
                           "delay,ms=20,every=5")
        self.assertEqual(outcome.status, 0, outcome.output)

    def test_a_qp_error_never_gives_wrong_data(self):
        machine.need_slow()
        for rule in "error,op=read,nth=1", "event,type=qp_fatal,op=read,nth=2":
            with self.subTest(rule):
                outcome = self.mpi(rule)
                print(outcome.output)
                self.assertIn("injected", outcome.named("cause"))
                self.assertNotIn("wrong bytes", outcome.output)
