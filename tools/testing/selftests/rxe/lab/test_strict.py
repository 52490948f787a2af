# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Strict mode catches each planted mistake, and raises no false alarm."""

import ctypes
import itertools
import mmap
import os
import time

import pyverbs.enums as e
from pyverbs.cq import CQ
from pyverbs.pyverbs_error import PyverbsRDMAError
from pyverbs.qp import QP, QPCap, QPInitAttr

from kselftest import machine
from kselftest.waiting import wait_until
from lab.case import FOUND, LabCase, Session, faults, lab
from rig.datagram import GRH
from rig.device import Access
from rig.mapping import KIB, MIB, Piece
from rig.qp import Settings, Status
from rig.system import one_cpu

SIZES = [8, 4 * KIB, MIB]
# The finding, or what the program says; and the sizes that apply.
MISTAKES = {
    "reuse-send": ("send_buffer_changed", SIZES),
    "early-read": ("wrong data", SIZES),
    "early-receive": ("wrong data", SIZES),
    "no-fence": ("missing_fence", SIZES),
    "no-signal": ("never_signalled", [8]),
    "unmapped": ("stale_mapping", SIZES),
    "small-cq": ("cq_overflow", [8]),
    "big-mtu": ("path_mtu_exceeds_link", [8]),
    "short-qpn": ("transport retry counter exceeded", [8]),
    "short-key": ("remote access error", [8]),
    # Eight bytes lie in one cache line, which nothing reorders.
    "last-byte": ("wrong data", SIZES[1:]),
}


class Mistakes(LabCase):
    def try_forms(self, runs):
        """The runs take turns in their posting interface, and in using one device or two."""
        turns = itertools.cycle(itertools.product([[], ["wr"]],
                                                  [machine.peer_device(), machine.device()]))
        wrong = []
        for mistake, (sign, sizes) in MISTAKES.items():
            for size, seed in itertools.product(sizes, range(runs)):
                interface, peer = next(turns)
                for form in [], ["mended"]:
                    outcome = lab("run", "--strict", "--seed", seed, "--", "example_mistakes",
                                  mistake, size, *interface, *form,
                                  env={**os.environ, "RXE_PEER_DEV": peer})
                    is_caught = outcome.status != 0 and (
                        outcome.named("finding") == [sign] or f"{sign}\n" in outcome.output)
                    if not (outcome.status == 0 if form else is_caught):
                        wrong.append((mistake, size, interface, peer, form, outcome.output))
        self.assertEqual(wrong, [])

    def test_each_is_caught_and_its_mended_form_passes(self):
        self.try_forms(20 if machine.is_slow() else 1)

    def test_the_same_on_one_cpu(self):
        machine.need_slow()
        self.enterContext(one_cpu())
        self.assertEqual(os.sched_getaffinity(0), {0})
        self.try_forms(20)

    def test_a_finding_says_all_that_is_needed_and_is_told_once(self):
        outcome = lab("run", "--strict", "--", "example_mistakes", "small-cq")
        (finding,) = [event for event in outcome.events if "finding" in event]
        self.assertEqual((outcome.status, finding["count"], finding["wr_id"]), (FOUND, 3, 2))
        (finding,) = [event for event in lab("run", "--strict", "--", "example_mistakes",
                                             "reuse-send").events if "finding" in event]
        self.assertLessEqual({"process", "pid", "qp", "wr_id", "opcode", "address", "length",
                              "text", "advice"}, finding.keys())

    def test_one_kind_can_be_ignored(self):
        for kind, status in ("Missing-Fence", 0), ("stale_mapping", FOUND), ("missing_fense", 2):
            self.assertEqual(lab("run", "--strict", "--ignore", kind, "--", "example_mistakes",
                                 "no-fence").status, status)

    def test_it_combines_with_faults(self):
        outcome = lab("run", "--strict", *faults("drop,nth=1"), "--", "example_mistakes",
                      "reuse-send")
        self.assertEqual((outcome.named("fault"), outcome.named("finding")),
                         (["drop"], ["send_buffer_changed"]))


class Strict(LabCase):
    def test_fork_and_mprotect_replace_no_page(self):
        with self.under("--strict"):
            local, remote = self.ram(device=self.initiator), self.ram()
            requester, _ = self.pair()
            if not os.fork():
                os._exit(0)
            os.wait()
            data = local.store(0, b"after the fork")
            self.assertEqual(ctypes.CDLL(None).mprotect(ctypes.c_void_p(remote.mapping.address),
                                                        mmap.PAGESIZE, 0), 0)
            requester.write(data, remote.span(0, data.length))
            self.assert_succeed(requester)

    def test_a_peer_that_reaches_replaced_pages_is_a_finding(self):
        with self.under("--strict", status=FOUND) as events:
            local, remote = self.ram(device=self.initiator), self.ram()
            requester, responder = self.pair()
            Piece(mmap.PAGESIZE).map_at(remote.mapping.address + mmap.PAGESIZE)
            responder.receive(remote.span(mmap.PAGESIZE, 8))
            requester.write(local.span(0, 8), remote.span(0, 8))
            requester.read(local.span(8, 8), remote.span(mmap.PAGESIZE, 8))
            requester.send(local.span(0, 8))
            self.assert_succeed(requester, 3)
        self.assertEqual([(event["finding"], event["opcode"], event["qp"]) for event in events
                          if "finding" in event],
                         [("stale_mapping", opcode, responder.number)
                          for opcode in ("READ", "RECV")])

    def test_the_device_may_fill_a_buffer_that_waits_to_be_sent(self):
        with self.under("--strict"):
            local, remote = self.ram(device=self.initiator), self.ram()
            requester, _ = self.pair()
            remote.store(0, b"fetched!")
            with requester.batch():
                requester.read(local.span(0, 8), remote.span(0, 8))
                requester.qp.wr_flags |= e.IBV_SEND_FENCE
                requester.write(local.span(0, 8), remote.span(8, 8))
            self.assert_succeed(requester, 2)
            self.assertEqual(remote.load(8, 8), b"fetched!")

    def late_message(self, pair, *options):
        """Sent and acknowledged, and a long way from being placed."""
        session = Session("--strict", "--lateness", 1_000_000, *options)
        local, self.remote = self.ram(device=self.initiator), self.ram()
        sender, receiver = pair()
        receiver.receive(self.remote.span(0, 100))
        sender.send(local.store(0, b"late"))
        self.assert_succeed(sender)
        time.sleep(0.05)
        self.assertEqual((receiver.poll(), self.remote.load(0, 100)), ([], bytes(100)))
        return session, sender, receiver, local

    def test_a_late_message_is_never_lost_or_overtaken(self):
        for ending in "read", "error", "killed", "invalid request":
            session, sender, receiver, local = self.late_message(
                self.pair, *faults("error,op=write,status=rem_inv_req_err"))
            with self.subTest(ending):
                if ending == "invalid request":
                    sender.write(local.span(8, 4), self.remote.span(8, 4))
                    self.assertEqual(sender.statuses(), [Status.REM_INV_REQ_ERR])
                elif ending == "read":
                    sender.read(local.span(8, 4), self.remote.span(0, 4))
                    self.assert_succeed(sender)
                    self.assertEqual(local.load(8, 4), b"late")
                elif ending == "error":
                    receiver.move_to(e.IBV_QPS_ERR)
                else:
                    session.process.kill()
                self.assert_succeed(receiver)
                self.assertEqual(self.remote.load(0, 4), b"late")
            session.end()

    def test_a_late_request_leaves_before_its_qp_ends(self):
        with self.under("--strict", "--lateness", 1_000_000):
            local, remote = self.ram(device=self.initiator), self.ram()
            requester, _ = self.pair()
            requester.write(local.store(0, b"last"), remote.span(0, 4))
            requester.qp.close()
            wait_until(lambda: remote.load(0, 4) == b"last")

    def test_data_for_an_on_demand_region_arrives(self):
        with self.under("--strict", "--reorder"):
            local, remote = (self.ram(access=Access.VOLATILE | Access.ON_DEMAND, device=device)
                             for device in (self.initiator, self.target))
            sender, receiver = self.pair()
            receiver.receive(remote.span(0, 100))
            sender.write(local.store(0, b"w" * 200), remote.span(mmap.PAGESIZE, 200))
            sender.send(local.store(mmap.PAGESIZE, b"sent"))
            self.assert_succeed(sender, 2)
            self.assert_succeed(receiver)
            self.assertEqual(remote.load(0, 4) + remote.load(mmap.PAGESIZE, 200),
                             b"sent" + b"w" * 200)

    def test_unreliable_messages_are_late_too(self):
        for pair, header in (self.unreliable_pair, 0), (self.datagram_pair, GRH):
            session, _, receiver, _ = self.late_message(pair)
            session.end()
            self.assert_succeed(receiver)
            self.assertEqual(self.remote.load(header, 4), b"late")

    def test_reorder_applies_to_any_region_and_ends_with_the_right_data(self):
        with self.under("--strict", "--reorder", "--lateness", 100_000):
            local, remote = self.ram(3 * MIB, device=self.initiator), self.ram(3 * MIB)
            requester, _ = self.pair(Settings(timeout=0))
            data = self.random.randbytes(3 * MIB - 1).replace(b"\0", b"\1")
            requester.write(local.store(0, data), remote.span(1, len(data)))
            while not remote.view[-1]:
                pass
            self.assertEqual(remote.load(1, 8), bytes(8))
            self.assert_succeed(requester)
            self.assertTrue(remote.load(1, len(data)) == data)

    def test_numbers_are_wide(self):
        with self.under("--strict"):
            self.assertEqual((self.pair()[0].number >> 23, self.ram().whole.rkey >> 31), (1, 1))


class Limits(LabCase):
    def create_qp(self, **capacities):
        cq = self.own(CQ(self.target.context, 1))
        shape = QPInitAttr(qp_type=e.IBV_QPT_RC, scq=cq, rcq=cq, cap=QPCap(**capacities))
        return self.own(QP(self.target.pd, shape))

    def reported(self):
        return [(attr.max_qp_wr, attr.max_sge, attr.max_qp_rd_atom) for attr in (
            self.target.context.query_device(), self.target.context.query_device_ex().orig_attr)]

    def test_they_are_reported_and_enforced_while_the_command_runs(self):
        own = self.reported()
        with self.under("--limits"):
            self.assertEqual(self.reported(), [(8127, 6, 8)] * 2)
            for name, most in {"max_send_wr": 8127, "max_recv_wr": 8127, "max_send_sge": 6,
                               "max_recv_sge": 6, "max_inline_data": 101}.items():
                with self.subTest(name):
                    self.create_qp(**{name: most})
                    self.assertRaises(PyverbsRDMAError, self.create_qp, **{name: most + 1})
            granted = self.create_qp(max_inline_data=101).query(e.IBV_QP_CAP)[0].cap
            self.assertEqual((granted.max_inline_data, granted.max_send_sge), (101, 6))
            self.pair(Settings(credits=8, replay_records=8))
            self.assertRaises(PyverbsRDMAError, self.pair, Settings(credits=9, replay_records=8))
        wait_until(lambda: self.reported() == own)
        self.create_qp(max_send_sge=32)
