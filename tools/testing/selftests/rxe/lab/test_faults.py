# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What each fault does to the program that meets it."""

import errno
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyverbs.enums as e
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MW
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsRDMAError
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr

from faults.test_unload import unloaded
from kselftest import machine
from kselftest.waiting import wait_until
from lab.case import HASTY, LabCase, Session, faults, lab
from rig.datagram import GRH, Datagrams
from rig.device import Device
from rig.qp import MTU, Qp, Settings, Status
from rig.system import allocated_tasks, is_batching

# A lost last packet is noticed after 67 ms.
BRISK = Settings(timeout=14)
OK, FLUSHED = Status.SUCCESS, Status.WR_FLUSH_ERR


def events_of(device, count):
    types = []
    while len(types) < count:
        event = device.context.get_async_event()
        types.append(event.event_type)
        event.ack()
    return types


class FaultCase(LabCase):
    def setUp(self):
        super().setUp()
        self.local, self.remote = self.ram(device=self.initiator), self.ram()

    def write(self, qp, *slots):
        """Each slot gets its own number, with one doorbell for all."""
        with qp.batch():
            for slot in slots:
                qp.write(self.local.store(slot, bytes([slot])), self.remote.span(slot, 1))

    def landed(self):
        return [slot for slot in self.remote.load(0, 256) if slot]

    def assert_stays_quiet(self, qp):
        time.sleep(0.15)
        self.assertEqual(qp.poll(), [])


class Errors(FaultCase):
    def test_the_nth_request_fails_and_those_behind_it_are_flushed(self):
        requester, responder = self.pair()
        with self.under(*faults("error,op=write,nth=3,status=LOC_PROT_ERR")):
            requester.read(self.local.span(512, 8), self.remote.span(512, 8))
            self.write(requester, 1, 2, 3, 4)
            self.assertEqual(requester.statuses(5), [OK] * 3 + [Status.LOC_PROT_ERR, FLUSHED])
        self.assertEqual(self.landed(), [1, 2])
        self.assertTrue(requester.is_broken())
        self.assertFalse(responder.is_broken())

    def test_a_remote_error_ends_the_peers_qp_too(self):
        for status, end, event in (
                (Status.REM_ACCESS_ERR, "requester", e.IBV_EVENT_QP_ACCESS_ERR),
                (Status.REM_INV_REQ_ERR, "requester", e.IBV_EVENT_QP_REQ_ERR),
                (Status.REM_ACCESS_ERR, "responder", e.IBV_EVENT_QP_ACCESS_ERR),
                (Status.REM_OP_ERR, "responder", e.IBV_EVENT_QP_FATAL)):
            requester, responder = self.pair()
            with self.subTest(status=status, end=end), self.under(
                    *faults(f"error,nth=2,at={end},status={status.name}")):
                self.write(requester, 1, 2, 3)
                self.assertEqual(requester.statuses(3), [OK, status, FLUSHED])
                self.assertEqual(events_of(self.target, 1), [event])
                self.assertTrue(responder.is_broken())
                self.assertEqual(self.landed(), [1])

    def test_a_receive_fails(self):
        for pair in self.pair, self.unreliable_pair, self.datagram_pair:
            sender, receiver = pair()
            with self.subTest(pair.__name__), self.under(*faults("error,op=recv,nth=2")):
                for _ in range(2):
                    receiver.receive(self.remote.span(0, 100))
                    sender.send(self.local.span(0, 8))
                self.assertEqual(receiver.statuses(2), [OK, Status.LOC_PROT_ERR])

    def test_an_unreliable_send_fails(self):
        for pair in self.unreliable_pair, self.datagram_pair:
            sender, _ = pair()
            with self.subTest(pair.__name__), self.under(*faults("error,nth=2")):
                with sender.batch():
                    for _ in range(3):
                        sender.send(self.local.span(0, 8))
                self.assertEqual(sender.statuses(3), [OK, Status.LOC_PROT_ERR, FLUSHED])

    def test_qp_counts_the_commands_qps(self):
        with self.under(*faults("error,qp=3")):
            pairs = [self.pair() for _ in range(3)]
            for requester, _ in pairs:
                self.write(requester, 1)
            self.assertEqual([requester.statuses()[0] for requester, _ in pairs],
                             [OK, Status.RETRY_EXC_ERR, OK])

    def test_a_verb_fails_with_its_errno(self):
        """All but attach_mcast, which pyverbs lacks and the next test covers."""
        device, receives = self.target, SrqInitAttr(SrqAttr(max_wr=4))
        ud, srq = self.own(Datagrams(device)), self.own(SRQ(device.pd, receives))
        verbs = {"open_device": lambda: self.own(Context(name=device.name)),
                 "alloc_pd": lambda: self.own(PD(device.context)),
                 "reg_mr": self.ram,
                 "alloc_mw": lambda: self.own(MW(device.pd, e.IBV_MW_TYPE_2)),
                 "create_cq": lambda: self.own(CQ(device.context, 1)),
                 "resize_cq": lambda: ud.cq.resize(256),
                 "create_srq": lambda: self.own(SRQ(device.pd, receives)),
                 "modify_srq": lambda: srq.modify(SrqAttr(srq_limit=1), e.IBV_SRQ_LIMIT),
                 "create_qp": lambda: self.own(Qp(device)),
                 "modify_qp": self.pair,
                 "create_ah": lambda: self.own(ud.handle_for(self.initiator))}
        for name, call in verbs.items():
            with self.subTest(name), self.under(*faults(f"verb,op={name},nth=1,errno=EAGAIN")):
                with self.assertRaises(PyverbsRDMAError) as refusal:
                    call()
                self.assertEqual(refusal.exception.error_code, errno.EAGAIN)
                call()

    def test_a_failed_join_reaches_the_program(self):
        machine.need_program("mckey", "rdmacm-utils")
        outcome = lab("run", *faults("verb,op=attach_mcast,errno=EDOM"), "--", "mckey", "-s",
                      "-m", "239.1.2.3", "-b", machine.address(self.target.name))
        self.assertIn("RDMA_CM_EVENT_MULTICAST_ERROR", outcome.output)
        self.assertEqual(outcome.named("status"), ["EDOM"])

    def test_a_failed_opening_keeps_no_reference_to_its_thread(self):
        def open_device():
            with self.assertRaises(PyverbsRDMAError):
                Context(name=self.target.name)

        threads, before = 100, allocated_tasks()
        with self.under(*faults("verb,op=open_device")):
            for _ in range(threads):
                with ThreadPoolExecutor() as pool:
                    pool.submit(open_device).result()
        wait_until(lambda: allocated_tasks() < before + threads / 2, "the threads to be freed",
                   pause=0.5)


class Packets(FaultCase):
    def counts(self):
        return sum((machine.counters(name, "duplicate_request", "out_of_seq_request", "bad_icrc",
                                     "retransmits")
                    for name in {self.target.name, self.initiator.name}), start=Counter())

    def test_one_packet_of_a_batch_is_hit_and_rc_recovers(self):
        signs = {"drop": "out_of_seq_request", "duplicate": "duplicate_request",
                 "reorder": "out_of_seq_request", "corrupt": "bad_icrc"}
        # Without batching only the eighth packet overtakes the seventh, which is then accepted.
        resent = {"drop": 14, "duplicate": 0, "reorder": 14 if is_batching() else 13, "corrupt": 14}
        for devices in "two", "one":
            for kind, sign in signs.items():
                requester, _ = self.pair(Settings(timeout=20))
                data, before = self.random.randbytes(20 * MTU), self.counts()
                with self.subTest(kind, devices=devices), self.under(*faults(f"{kind},packet=7")):
                    requester.write(self.local.store(0, data), self.remote.span(0, len(data)))
                    self.assert_succeed(requester)
                    self.assertEqual(self.remote.load(0, len(data)), data)
                    risen = self.counts() - before
                    self.assertEqual(risen["bad_icrc"], kind == "corrupt")
                    self.assertGreater(risen[sign], 0)
                    self.assertEqual(risen["retransmits"], resent[kind], risen)
            self.initiator = self.target
            self.local = self.ram()

    def test_a_lost_response_is_replayed_and_the_atomic_runs_once(self):
        for kind in "drop", "corrupt":
            requester, _ = self.pair(BRISK)
            word, before = self.remote.store(0, bytes(8)), self.counts()
            with self.subTest(kind), self.under(*faults(f"{kind},at=responder,op=atomic")):
                requester.fetch_add(self.local.span(0, 8), word, 5)
                self.assert_succeed(requester)
                self.assertEqual(self.remote.load(0, 8), (5).to_bytes(8, "little"))
                self.assertGreater((self.counts() - before)["duplicate_request"], 0)

    def test_data_stays_right_under_all_of_them_at_both_ends(self):
        requester, _ = self.pair(Settings(timeout=12))
        rules = (f"{kind},at={end},chance=0.1" for end in ("requester", "responder")
                 for kind in ("drop", "duplicate", "reorder", "corrupt"))
        with self.under(*faults(*rules)) as events:
            for _ in range(100):
                data = self.random.randbytes(self.random.randrange(1, 8 * MTU))
                there = self.remote.span(0, len(data))
                requester.write(self.local.store(0, data), there)
                requester.read(self.local.span(16 * MTU, len(data)), there)
                self.assert_succeed(requester, 2)
                self.assertEqual(self.local.load(16 * MTU, len(data)), data)
        fired = {(event["fault"], event["qp"]) for event in events if "fault" in event}
        self.assertEqual(len(fired), 8)

    def arrivals(self, pair, *options, count=6):
        """The numbers of the messages that arrive, in their order."""
        with self.under(*options):
            sender, receiver = pair(128)
            header = GRH if pair == self.datagram_pair else 0
            for slot in range(count + 1):
                receiver.receive(self.remote.span(64 * slot, 64))
            with sender.batch():
                for number in range(1, count + 1):
                    sender.send(self.local.store(number, bytes([number])))
            self.assert_succeed(sender, count)
            time.sleep(0.2)
        arrived = len(receiver.poll())
        sender.close()
        receiver.close()
        return [self.remote.load(64 * slot + header, 1)[0] for slot in range(arrived)]

    def test_datagrams_show_each_fault(self):
        for rule, expected in {"drop,nth=2": [1, 3, 4, 5, 6], "corrupt,every=3": [1, 2, 4, 5],
                               "duplicate,nth=2": [1, 2, 2, 3, 4, 5, 6],
                               "reorder,nth=2": [1, 3, 2, 4, 5, 6],
                               "reorder,nth=6": [1, 2, 3, 4, 5, 6], "silence,nth=4": [1, 2, 3],
                               "drop,at=responder,nth=1,every=2": [2, 4, 6]}.items():
            with self.subTest(rule):
                self.assertEqual(self.arrivals(self.datagram_pair, *faults(rule)), expected)

    def test_uc_loses_the_message(self):
        self.assertEqual(self.arrivals(self.unreliable_pair, *faults("drop,nth=2")),
                         [1, 3, 4, 5, 6])

    def test_a_seed_gives_the_same_faults(self):
        first, again, other = (self.arrivals(self.datagram_pair, *faults("drop,chance=30%"),
                                             "--seed", seed, count=100) for seed in (7, 7, 8))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
        self.assertIn(len(first), range(55, 86))


class Waits(FaultCase):
    def test_a_delay_keeps_the_order_and_costs_no_retry(self):
        requester, _ = self.pair(replace(BRISK, timeout=15, retries=0))
        with self.under(*faults("delay,nth=2,ms=500")):
            start = time.monotonic()
            self.write(requester, 1, 2, 3)
            self.assert_succeed(requester, 3)
            self.assertGreater(time.monotonic() - start, 0.5)
        self.assertEqual(self.landed(), [1, 2, 3])

    def held(self, end, pair=None):
        requester, _ = pair or self.pair(Settings(timeout=0))
        session = Session(*faults(f"hold,nth=2,at={end}"))
        self.remote.store(0, bytes(256))
        self.write(requester, 1, 2, 3)
        wait_until(self.landed)
        self.assert_succeed(requester)
        self.assert_stays_quiet(requester)
        self.assertEqual(self.landed(), [1])
        return requester, session

    def test_a_hold_lasts_until_release(self):
        for end in "requester", "responder":
            requester, session = self.held(end)
            self.assertEqual(lab("release").named("count"), [1])
            self.assert_succeed(requester, 2)
            self.assertEqual(self.landed(), [1, 2, 3])
            self.assertEqual(session.end().status, 0)

    def test_rules_end_when_rxe_lab_is_killed(self):
        for end in "requester", "responder":
            requester, session = self.held(end)
            session.process.kill()
            self.assert_succeed(requester, 2)
            session.end()

    def test_a_held_request_can_be_flushed_or_destroyed(self):
        requester, session = self.held("requester")
        requester.move_to(e.IBV_QPS_ERR)
        self.assertEqual(requester.statuses(2), [FLUSHED] * 2)
        self.assertEqual(lab("release").named("count"), [0])
        session.end()
        pair = self.pair(Settings(timeout=0))
        _, session = self.held("responder", pair)
        pair[1].close()
        session.end()
        self.assertEqual(self.landed(), [1])

    def test_the_module_unloads_while_requests_are_held(self):
        os.environ["RDMAV_ALLOW_DISASSOC_DESTROY"] = "1"
        session = Session("--strict", *faults("hold,nth=2", "hold,at=responder,nth=1",
                                              "reorder,nth=3",
                                              "event,type=port_down,nth=4,ms=99000"))
        for _ in range(4):
            self.write(self.pair(Settings(timeout=0))[0], 1)
            time.sleep(0.05)
        with unloaded():
            self.doCleanups()
        outcome = session.end()
        self.assertEqual(outcome.status, 3, outcome.output)

    def test_a_request_that_has_timed_out_can_still_land(self):
        requester, _ = self.pair(HASTY)
        with self.under(*faults("hold,at=responder")):
            self.write(requester, 1)
            self.assertEqual(requester.statuses(), [Status.RETRY_EXC_ERR])
            self.assertEqual(self.landed(), [])
            lab("release", "--wait", 30)
            wait_until(self.landed)

    def test_silence_begins_with_its_request(self):
        for end in "requester", "responder":
            requester, _ = self.pair(Settings(timeout=14, retries=1))
            with self.subTest(end), self.under(*faults(f"silence,nth=2,at={end}")):
                self.write(requester, 1, 2, 3)
                self.assertEqual(requester.statuses(3), [OK, Status.RETRY_EXC_ERR, FLUSHED])
                self.assertEqual(self.landed(), [1])

    def test_rnr_naks_use_up_the_retries(self):
        for end in "requester", "responder":
            for times, status in (2, OK), (3, Status.RNR_RETRY_EXC_ERR):
                requester, _ = self.pair(Settings(rnr_retries=2))
                with self.subTest(end, times=times), self.under(
                        *faults(f"rnr,nth=2,at={end},times={times}")):
                    self.write(requester, 1, 2)
                    self.assertEqual(requester.statuses(2), [OK, status])


class Events(FaultCase):
    def test_a_port_goes_down_and_comes_back(self):
        requester, _ = self.pair(Settings(timeout=17))
        with self.under(*faults("event,type=port_down,nth=1,ms=1500")):
            self.write(requester, 1)
            self.assertEqual(events_of(self.initiator, 1), [e.IBV_EVENT_PORT_ERR])
            self.assertEqual(self.initiator.context.query_port(1).state, e.IBV_PORT_DOWN)
            self.assertEqual(self.landed(), [])
            self.assertEqual(events_of(self.initiator, 1), [e.IBV_EVENT_PORT_ACTIVE])
            self.assertEqual(self.initiator.context.query_port(1).state, e.IBV_PORT_ACTIVE)
            self.assert_succeed(requester)

    def test_a_qp_dies(self):
        requester, _ = self.pair()
        with self.under(*faults("event,type=qp_fatal,nth=2")):
            self.write(requester, 1, 2, 3)
            self.assertEqual(requester.statuses(3), [OK, FLUSHED, FLUSHED])
            self.assertEqual(events_of(self.initiator, 1), [e.IBV_EVENT_QP_FATAL])

    def test_a_cq_overflows_and_loses_a_completion(self):
        requester, _ = self.pair()
        with self.under(*faults("event,type=cq_overflow,nth=2")):
            self.write(requester, 1, 2, 3)
            self.assertEqual(events_of(self.initiator, 2),
                             [e.IBV_EVENT_CQ_ERR, e.IBV_EVENT_QP_FATAL])
            self.assertEqual(requester.statuses(2), [OK, FLUSHED])
            self.assert_stays_quiet(requester)

    def test_a_device_dies_until_the_rules_end(self):
        (requester, _), (idle, _) = self.pair(), self.pair()
        with self.under(*faults("event,type=device_fatal,nth=1")):
            self.write(requester, 1)
            self.assertEqual(events_of(self.initiator, 1), [e.IBV_EVENT_DEVICE_FATAL])
            self.assertEqual(requester.statuses(), [FLUSHED])
            wait_until(idle.is_broken)
            with self.assertRaises(PyverbsRDMAError) as refusal:
                self.ram(device=self.initiator)
            self.assertEqual(refusal.exception.error_code, errno.EIO)
        self.own(Device(self.initiator.name))
