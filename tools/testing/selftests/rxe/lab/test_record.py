# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Where a cause can be read, by whom, and what a flood of them costs."""

import json
import os
import re
import socket
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from kselftest import machine
from kselftest.shell import run
from kselftest.waiting import wait_until
from lab.case import NOBODY, LabCase, lab
from rig.device import Access, Device
from rig.qp import Settings, Status

DEBUG = Path("/sys/kernel/debug/dynamic_debug/control")


class Record(LabCase):
    def refuse_a_write(self):
        requester, responder = self.pair(Settings(access=Access.WRITE | Access.READ))
        span = self.ram(access=Access.LOCAL_WRITE).span(0, 8)
        requester.write(self.ram(device=self.initiator).span(0, 8), span)
        self.assertEqual(requester.statuses(), [Status.REM_ACCESS_ERR])
        return responder, span

    def debug_lines(self):
        return [line for line in run("dmesg").splitlines() if re.search(r"rdma_rxe: \w+ QP ", line)]

    def turn_debug_on(self):
        if not DEBUG.exists():
            self.skipTest("this kernel has no dynamic debug")
        DEBUG.write_text("module rdma_rxe +p")
        self.addCleanup(DEBUG.write_text, "module rdma_rxe -p")

    def test_why_prints_a_sentence_and_what_to_check(self):
        responder, span = self.refuse_a_write()
        text = run("rxe-lab", "why", self.target.name)
        self.assertRegex(text, rf"(?m)^{self.target.name} QP {responder.number} \(python3, pid "
                         rf"{os.getpid()}\) refused a WRITE of 8 bytes: rkey {span.rkey:#x} lacks "
                         "IBV_ACCESS_REMOTE_WRITE")
        self.assertIn("\n    check: give that access flag to ibv_reg_mr()", text)

    def test_the_tracepoint_and_the_counter_have_it(self):
        events = Path("/sys/kernel/tracing/events/rxe/rxe_incident/enable")
        events.write_text("1")
        self.addCleanup(events.write_text, "0")
        with self.counting(incidents=1 + (self.target.name == self.initiator.name)):
            responder, _ = self.refuse_a_write()
        self.assertIn(f"qpn={responder.number} cause=key_lacks_right",
                      Path("/sys/kernel/tracing/trace").read_text())

    def test_dynamic_debug_has_it_without_the_key(self):
        self.turn_debug_on()
        responder, span = self.refuse_a_write()
        (line,) = [line for line in self.debug_lines() if f"QP {responder.number}: key_" in line]
        self.assertIn("key_lacks_right", line)
        self.assertNotRegex(line, f"{span.rkey:x}|{span.address:x}")

    def resource(self, qp, **options):
        return subprocess.check_output(
            ["rdma", "-dd", "resource", "show", "qp", "link", f"{qp.device.name}/1", "lqpn",
             str(qp.number)], text=True, **options)

    def test_rdma_resource_shows_the_qp(self):
        shown = self.resource(self.refuse_a_write()[0])
        for field in (f"source {machine.address(self.target.name)} ", "mtu 1024 ",
                      f"destination {machine.address(self.initiator.name)} ", "rights write,read ",
                      "last_cause key_lacks_right"):
            self.assertIn(field, shown)

    def test_another_user_sees_no_incident_and_no_cause(self):
        name = Path("/proc/self/comm")
        self.addCleanup(name.write_text, name.read_text().strip())
        name.write_text("\0")  # A process without a name is no stray packet.
        responder, _ = self.refuse_a_write()
        self.assertIn(responder.number, lab("why").named("qp"))
        theirs = lab("why", user=NOBODY)
        self.assertEqual(theirs.status, 0, theirs.output)
        self.assertNotIn(os.getpid(), theirs.named("pid"))
        self.assertRegex(self.resource(responder, user=NOBODY), r"rights write,read\s*$")

    def test_another_users_key_passes_for_an_unknown_one(self):
        live, dead = (self.ram(device=self.initiator) for _ in range(2))
        dead.close()
        os.setuid(NOBODY)
        self.target = self.initiator = self.own(Device(machine.peer_device()))
        codes = []
        for key in live.whole.lkey, dead.whole.lkey, live.whole.lkey ^ 0x100:
            requester, _ = self.pair()
            requester.send(replace(live.span(0, 8), lkey=key))
            codes.append(requester.completions(1)[0].vendor_err)
        self.assertEqual(codes, [lab("explain", "key_unknown").events[0]["code"]] * 3)
        self.assertEqual([event["cause"] for event in lab("why").events
                          if event.get("pid") == os.getpid()], ["key_unknown"] * 3)

    def test_a_flood_is_bounded_and_pushes_no_failure_out(self):
        self.turn_debug_on()
        responder, _ = self.refuse_a_write()
        logged, counted = len(self.debug_lines()), machine.counter(self.target.name, "incidents")
        start = time.monotonic()
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for number in range(3000):
                qpn = (0x400000 + number).to_bytes(4, "big")
                sender.sendto(b"\x0a\0\xff\xff" + qpn + bytes(24),
                              (machine.address(self.target.name), 4791))
        wait_until(lambda: machine.counter(self.target.name, "incidents") >= counted + 3000)
        # A flood may log ten lines in each period of 5 s that it touches.
        periods = (time.monotonic() - start) // 5 + 2
        events = lab("why", self.target.name).events
        self.assertLessEqual(len(events), 256)
        self.assertIn(responder.number, [event.get("qp") for event in events])
        self.assertLessEqual(len(self.debug_lines()) - logged, 10 * periods)


class Explain(LabCase):
    def test_a_code_may_be_spelled_as_any_program_prints_it(self):
        for spelling in "0x1104", "4356", "1104", "0X1104", "key_other_pd", "Key-Other-PD":
            self.assertEqual(lab("explain", spelling, user=NOBODY).named("cause"), ["key_other_pd"])

    def test_anything_else_is_refused_with_the_reason(self):
        for word, reason in ("0", "no vendor_err"), ("key_othr_pd", "did you mean 'key_other_pd'"):
            outcome = lab("explain", word)
            self.assertEqual(outcome.status, 2)
            self.assertIn(reason, json.dumps(outcome.events))
