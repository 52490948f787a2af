# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Each cause is produced by a mistake or a mishap, and names it."""

import ctypes
import inspect
import mmap
import os
import platform
import re
import resource
import struct
import tempfile
from dataclasses import replace
from pathlib import Path

import pyverbs.enums as e
from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.mr import MR, MW
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

from kselftest import machine
from kselftest.shell import run
from lab import causes, test_wire_causes
from lab.case import FOUND, HASTY, NOBODY, faults, lab
from lab.causes import CauseCase
from rig.datagram import GRH
from rig.device import Access, Device, Region, Span, gid_of
from rig.mapping import GIB, KIB, MIB, Mapping, Piece, map_range
from rig.qp import PERSISTENT, Qp, Settings, Status


setUpModule = causes.follow


class Connected(CauseCase):
    def setUp(self):
        super().setUp()
        self.local, self.remote = self.ram(device=self.initiator), self.ram()
        self.word, self.there = self.local.span(0, 8), self.remote.span(0, 8)

    def post(self, qp, opcode, span=None, flags=0, key=0):
        """Through ibv_post_send(), which lets more through."""
        request = SendWR(7, opcode, int(bool(span)), key, span and [
            SGE(span.address, span.length, span.lkey)], e.IBV_SEND_SIGNALED | flags)
        if opcode == e.IBV_WR_RDMA_READ:
            request.set_wr_rdma(self.there.rkey, self.there.address)
        qp.qp.post_send(request)

    def connect_by_hand(self, near, far, settings=HASTY, **changes):
        near.connect(**{"local": near.device.ipv4_gid(), "remote": far.device.ipv4_gid(),
                        "number": far.number, "settings": settings, **changes})

    def lopsided(self, requester=None, responder=None, kind=e.IBV_QPT_RC):
        """A pair of which one end has been told something wrong."""
        near, far = self.own(Qp(self.initiator)), self.own(Qp(self.target, kind=kind))
        self.connect_by_hand(near, far, **requester or {})
        self.connect_by_hand(far, near, **responder or {})
        return near, far

    def need_two_devices(self):
        if self.target.name == self.initiator.name:
            self.skipTest("needs two devices")


class KeyCauses(Connected):
    def write_is_denied(self, span, text):
        requester, responder = self.pair()
        responder.receive(self.there)
        requester.write(self.word, span)
        self.fails(requester, Status.REM_ACCESS_ERR, "peer_denied_access")
        self.fails(responder, Status.WR_FLUSH_ERR)
        self.told(text, qp=responder.number, pid=os.getpid(), device=self.target.name,
                  opcode="WRITE", length=8, key=span.rkey, address=span.address, outcome="refused")

    def window(self):
        return self.own(MW(self.target.pd, e.IBV_MW_TYPE_2))

    def bound(self, window):
        _, binder = self.pair()
        span = binder.bind(window, self.remote, self.there, Access.WRITE)
        self.assert_succeed(binder)
        return binder, span

    def test_key_unknown(self):
        key = self.there.rkey ^ 1
        self.write_is_denied(replace(self.there, rkey=key), f"has rkey {key:#x}")

    def test_key_deregistered(self):
        self.remote.close()
        self.write_is_denied(self.there, "has been deregistered")

    def test_key_invalidated(self):
        self.write_is_denied(replace(self.there, rkey=self.window().rkey), "not bound")

    def test_key_other_pd(self):
        other = self.own(Device(self.target.name))
        self.write_is_denied(self.ram(device=other).span(0, 8), "belongs to PD")
        numbers = re.findall(r"PD (\d+)", self.told()["text"])
        listed = run("rdma", "resource", "show", "pd", "dev", self.target.name)
        self.assertEqual(len({number for number in numbers if f"pdn {number} " in listed}), 2)

    def test_key_other_qp(self):
        binder, span = self.bound(self.window())
        self.write_is_denied(span, f"bound to QP {binder.number}")

    def test_key_lacks_right(self):
        region = self.ram(access=Access.LOCAL_WRITE | Access.READ)
        self.write_is_denied(region.span(0, 8), "lacks IBV_ACCESS_REMOTE_WRITE")

    def test_key_lacks_right__to_fill_a_local_buffer(self):
        requester, _ = self.pair()
        requester.read(self.ram(access=Access(0), device=self.initiator).span(0, 8), self.there)
        self.fails(requester, Status.LOC_PROT_ERR)
        self.told("lacks IBV_ACCESS_LOCAL_WRITE", qp=requester.number, opcode="READ")

    def test_key_out_of_range(self):
        self.write_is_denied(self.remote.span(64 * KIB - 4, 8), "offset 65532 of rkey")
        self.told("which has 65536 bytes")

    def test_key_byte_order(self):
        swapped = int.from_bytes(self.there.rkey.to_bytes(4, "big"), "little")
        self.write_is_denied(replace(self.there, rkey=swapped), "wrong order")

    def test_key_is_window(self):
        binder, span = self.bound(self.window())
        binder.send(replace(span, lkey=span.rkey))
        self.fails(binder, Status.LOC_PROT_ERR)
        self.told(f"lkey {span.rkey:#x}")

    def test_key_not_invalidatable(self):
        requester, _ = self.pair()
        self.post(requester, e.IBV_WR_LOCAL_INV, key=self.word.lkey)
        self.fails(requester, Status.LOC_QP_OP_ERR)
        self.told(opcode="LOCAL_INV", wr_id=7)

    def test_bind_refused(self):
        window = self.window()
        binder, _ = self.bound(window)
        binder.bind(window, self.remote, self.there, Access.WRITE)
        self.fails(binder, Status.MW_BIND_ERR)
        self.told(opcode="BIND")

    def test_page_fault_failed(self):
        region = self.ram(access=Access.VOLATILE | Access.ON_DEMAND)
        region.mapping.unmap()
        self.write_is_denied(region.span(0, 8), "cannot be paged in")

    def test_medium_failed(self):
        region = self.durable(access=Access.DURABLE | Access.ON_DEMAND)
        Piece(region.mapping.size).map_at(region.mapping.address)
        requester, _ = self.pair()
        requester.write(self.word, region.span(0, 8))
        requester.flush(region.span(0, 8), PERSISTENT)
        self.assert_succeed(requester)
        self.fails(requester, Status.REM_OP_ERR, "peer_failed")
        self.told(opcode="FLUSH")


class RequestCauses(Connected):
    def fails_at_once(self, qp, status, **fields):
        self.fails(qp, status)
        self.told(qp=qp.number, outcome="failed", status=status.name, **fields)

    def test_bad_opcode(self):
        sender, _ = self.unreliable_pair()
        self.post(sender, e.IBV_WR_RDMA_READ, self.word)
        self.fails_at_once(sender, Status.LOC_QP_OP_ERR, wr_id=7)

    def test_bad_flush(self):
        requester, _ = self.pair()
        requester.flush(self.there, placement=0)
        self.fails_at_once(requester, Status.LOC_QP_OP_ERR)

    def test_bad_scatter_list(self):
        requester, _ = self.pair()
        self.post(requester, e.IBV_WR_RDMA_READ, self.word, e.IBV_SEND_INLINE)
        self.fails_at_once(requester, Status.LOC_QP_OP_ERR)

    def test_bad_length(self):
        requester, _ = self.pair()
        requester.fetch_add(self.local.span(0, 4), self.there, 1)
        self.fails_at_once(requester, Status.LOC_LEN_ERR)

    def test_bad_address_handle(self):
        sender, receiver = self.datagram_pair()
        other = self.own(Device(self.initiator.name))
        sender.aim(receiver, handle=sender.handle_for(self.target, other))
        sender.send(self.word)
        self.fails_at_once(sender, Status.LOC_QP_OP_ERR)

    def test_packet_too_large(self):
        self.need_two_devices()
        requester, _ = self.pair(Settings(mtu=e.IBV_MTU_4096))
        requester.write(self.local.span(0, 4096), self.remote.span(0, 4096))
        self.fails(requester, Status.LOC_LEN_ERR)
        self.told("the path MTU is 4096, and the netdev's MTU 1500")

    def test_datagram_too_long(self):
        sender, _ = self.datagram_pair()
        sender.send(self.local.span(0, 5000))
        self.told("MTU is 1024", qp=sender.number, length=5000)

    def test_cq_overflow(self):
        requester, responder = self.own(Qp(self.initiator, cq_size=1)), self.own(Qp(self.target))
        self.connect_by_hand(requester, responder, Settings())
        self.connect_by_hand(responder, requester, Settings())
        for _ in range(2):
            requester.write(self.word, self.there)
        self.told("the completion of a WRITE", qp=requester.number)

    def test_set_to_error(self):
        _, responder = self.pair()
        responder.receive(self.there)
        responder.move_to(e.IBV_QPS_ERR)
        self.fails_at_once(responder, Status.WR_FLUSH_ERR)

    def test_peer_denied_access(self):
        requester, _ = self.pair()
        with requester.batch():
            requester.read(self.word, replace(self.there, rkey=5))
            requester.write(self.word, self.there)
        self.fails_at_once(requester, Status.REM_ACCESS_ERR, key=5)
        self.fails(requester, Status.WR_FLUSH_ERR)

    def test_peer_found_invalid(self):
        requester, _ = self.pair(Settings(access=Access.READ))
        requester.write(self.word, self.there)
        self.fails_at_once(requester, Status.REM_INV_REQ_ERR)

    def test_peer_failed(self):
        requester, responder = self.pair()
        responder.receive(replace(self.there, lkey=5))
        requester.send(self.word)
        self.fails_at_once(requester, Status.REM_OP_ERR)
        self.fails(responder, Status.LOC_PROT_ERR, "key_unknown")

    def test_peer_not_ready(self):
        requester, _ = self.pair(Settings(rnr_retries=2))
        requester.send(self.word)
        self.fails_at_once(requester, Status.RNR_RETRY_EXC_ERR)

    def test_peer_expects_other_psn(self):
        for psn in 0x100, 0x300:
            requester, _ = self.lopsided({"settings": Settings(psn=0x200, timeout=14, retries=1)},
                                         {"settings": Settings(psn=psn)})
            requester.write(self.word, self.there)
            self.fails(requester, Status.RETRY_EXC_ERR)
            self.told(f"expects PSN {psn:#x}, but this QP began with 0x200")


class ResponderCauses(Connected):
    def is_invalid(self, requester, text=""):
        self.fails(requester, Status.REM_INV_REQ_ERR, "peer_found_invalid")
        self.told(text, device=self.target.name, outcome="refused")

    def is_dropped(self, requester, text, **fields):
        requester.write(self.word, self.there)
        self.fails(requester, Status.RETRY_EXC_ERR, "silence")
        self.told(text, outcome="dropped", **fields)

    def test_qp_lacks_right(self):
        requester, _ = self.pair(Settings(access=Access.WRITE))
        requester.read(self.word, self.there)
        self.is_invalid(requester, "lack IBV_ACCESS_REMOTE_READ")

    def test_no_responder_resources(self):
        requester, _ = self.pair(Settings(replay_records=0))
        requester.read(self.word, self.there)
        self.is_invalid(requester)

    def test_mtu_mismatch(self):
        requester, _ = self.lopsided({"settings": Settings(mtu=e.IBV_MTU_512)})
        requester.write(self.local.span(0, 2000), self.remote.span(0, 2000))
        self.is_invalid(requester, "512 bytes, which does not fit this QP's path MTU of 1024")

    def test_mtu_mismatch__in_a_read(self):
        requester, _ = self.lopsided({"settings": Settings(mtu=e.IBV_MTU_512)})
        requester.read(self.local.span(0, 2000), self.remote.span(0, 2000))
        self.fails(requester, Status.BAD_RESP_ERR)
        self.told("1024 bytes", qp=requester.number)

    def test_misaligned(self):
        requester, _ = self.pair()
        requester.fetch_add(self.word, self.remote.span(4, 8), 1)
        self.is_invalid(requester, f"{self.there.address + 4:#x}")

    def test_no_receive(self):
        for pair, outcome in ((self.pair, "put off"), (self.unreliable_pair, "dropped"),
                              (self.datagram_pair, "dropped")):
            sender, receiver = pair()
            sender.send(self.word)
            self.told(qp=receiver.number, outcome=outcome)

    def test_receive_too_small(self):
        requester, responder = self.pair(Settings())
        responder.receive(self.remote.span(0, 4))
        requester.send(self.word)
        self.fails(responder, Status.LOC_LEN_ERR)
        self.is_invalid(requester, "at least 8 bytes, and the receive has 4")

    def test_receive_too_small__for_the_grh(self):
        sender, receiver = self.datagram_pair()
        receiver.receive(self.there)
        sender.send(self.word)
        self.told(f"at least {GRH + 8} bytes", qp=receiver.number)

    def test_wrong_first_psn(self):
        for psn in 0x100, 0x300:
            requester, responder = self.lopsided({"settings": replace(HASTY, psn=0x200)},
                                                 {"settings": Settings(psn=psn)})
            requester.write(self.word, self.there)
            self.told(f"PSN 0x200, but the QP's rq_psn is {psn:#x}", qp=responder.number)

    def test_no_such_qp(self):
        self.is_dropped(self.lopsided({"number": 0x123456})[0], f"no QP {0x123456}")

    def test_qp_on_other_device(self):
        self.need_two_devices()
        requester, responder = self.lopsided({"remote": self.initiator.ipv4_gid()})
        self.is_dropped(requester, f"QP {responder.number} is on", device=self.initiator.name)

    def test_wrong_source_gid(self):
        ours, theirs = (gid_of(machine.address(one.name, 6))
                        for one in (self.initiator, self.target))
        requester, responder = self.lopsided({"local": ours, "remote": theirs})
        self.is_dropped(requester, f"connected to {machine.address(self.initiator.name)}, not to "
                        f"{ours}", qp=responder.number)

    def test_qp_not_ready(self):
        requester, responder = self.own(Qp(self.initiator)), self.own(Qp(self.target))
        responder.qp.to_init(QPAttr())
        self.connect_by_hand(requester, responder)
        self.is_dropped(requester, "still in INIT", qp=responder.number)

    def test_qp_in_error(self):
        requester, responder = self.pair(HASTY)
        responder.move_to(e.IBV_QPS_ERR)
        self.is_dropped(requester, "(set_to_error)", qp=responder.number)

    def test_wrong_qp_type(self):
        self.is_dropped(self.lopsided(kind=e.IBV_QPT_UC)[0], "from an RC QP, and this is a UC QP")

    def test_wrong_qkey(self):
        sender, receiver = self.datagram_pair()
        sender.aim(receiver, qkey=0x77)
        sender.send(self.word)
        self.told("Q_Key 0x77, and the QP 0x1234", peer=machine.address(self.initiator.name))

    def test_backlog_full(self):
        sender, receiver = self.unreliable_pair()
        local, remote = self.ram(MIB, device=self.initiator), self.ram(MIB)
        with self.under(*faults("hold,at=responder,nth=1")):
            for _ in range(12):
                sender.write(local.whole, remote.whole)
            self.told(qp=receiver.number)

    def test_ingress_filter(self):
        if platform.machine() != "x86_64":
            self.skipTest("the test knows the number of bpf() only on x86-64")
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        run("mount", "-t", "cgroup2", "none", root)
        self.addCleanup(run, "umount", root)
        (root / "deaf").mkdir()
        self.addCleanup((root / "deaf").rmdir)
        self.addCleanup((root / "cgroup.procs").write_text, "0")
        (root / "deaf/cgroup.procs").write_text("0")
        # The program is "return 0", of the type CGROUP_SKB, attached for ingress.
        code = ctypes.create_string_buffer(struct.pack("=BBhiBBhi", 0xb7, 0, 0, 0, 0x95, 0, 0, 0))
        licence = ctypes.create_string_buffer(b"GPL")

        def bpf(command, attributes):
            return ctypes.CDLL(None).syscall(321, command, attributes, len(attributes))

        program = bpf(5, struct.pack("=IIQQ", 8, 2, *map(ctypes.addressof, (code, licence))))
        cgroup = os.open(root / "deaf", os.O_RDONLY)
        self.addCleanup(os.close, cgroup)
        self.assertEqual(bpf(8, struct.pack("=III", cgroup, program, 0)), 0)
        requester, responder = self.pair(HASTY)
        self.is_dropped(requester, "", qp=responder.number)

    def test_power_cut(self):
        requester, _ = self.pair(HASTY)
        run("rflush-powercut", "watch", self.initiator.name)
        self.addCleanup(run, "rflush-powercut", "stop", self.initiator.name)
        run("rflush-powercut", "cut", self.initiator.name, "--lose", "all")
        requester.write(self.word, self.there)
        self.fails(requester, Status.RETRY_EXC_ERR)
        self.told(qp=requester.number)

    def test_injected(self):
        requester, _ = self.pair()
        with self.under(*faults("error,status=LOC_LEN_ERR")):
            requester.write(self.word, self.there)
            self.fails(requester, Status.LOC_LEN_ERR)
        self.told(qp=requester.number, fault="error")


class VerbCauses(CauseCase):
    def modify(self, qp, mask, state=e.IBV_QPS_INIT, **attributes):
        qp.qp.modify(QPAttr(qp_state=state, **attributes), e.IBV_QP_STATE | mask)

    def create_qp(self, kind=e.IBV_QPT_RC, **capacities):
        cq = self.own(CQ(self.target.context, 1))
        QP(self.target.pd, QPInitAttr(qp_type=kind, scq=cq, rcq=cq, cap=QPCap(**capacities)))

    def test_unsupported(self):
        with self.refused("", opcode="ibv_create_qp", status="EOPNOTSUPP", pid=os.getpid()):
            self.create_qp(e.IBV_QPT_RAW_PACKET)

    def test_beyond_limit(self):
        with self.refused("1000 is outside the limit of 512 (max_inline_data)"):
            self.create_qp(max_inline_data=1000)

    def test_bad_transition(self):
        with self.refused("from RESET to RTS"):
            self.modify(self.own(Qp(self.target)), 0, e.IBV_QPS_RTS)

    def test_attribute_missing(self):
        with self.refused("from RESET to INIT also needs IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX"):
            self.modify(self.own(Qp(self.target)), e.IBV_QP_PORT)

    def test_attribute_unexpected(self):
        with self.refused("does not take IBV_QP_QKEY"):
            self.modify(self.own(Qp(self.target)), e.IBV_QP_PORT | e.IBV_QP_PKEY_INDEX |
                        e.IBV_QP_ACCESS_FLAGS | e.IBV_QP_QKEY)

    def test_bad_attribute(self):
        with self.refused("IBV_QP_TIMEOUT cannot be 100"):
            self.pair(Settings(timeout=100))

    def test_gid_mismatch(self):
        index, address = machine.gid(self.target.name, 6)
        route = GlobalRoute(dgid=GID(gid_of("239.1.2.3").packed.hex(":", 2)), sgid_index=index)
        with self.refused(f"sgid_index {index} cannot reach 239.1.2.3"):
            AH(self.target.pd, attr=AHAttr(is_global=1, gr=route))

    def test_not_ready_to_send(self):
        qp = self.own(Qp(self.target))
        qp.qp.to_init(QPAttr())
        with self.refused("is in INIT", qp=qp.number):
            qp.send(self.ram().span(0, 8))

    def test_in_use(self):
        _, responder = self.pair()
        for _ in range(3):
            responder.receive(Span(0, 0, 0))
        responder.move_to(e.IBV_QPS_ERR)
        with self.refused("", opcode="ibv_resize_cq"):
            responder.cq.resize(1)

    def test_not_persistent(self):
        with self.refused("page 0 of the region is ordinary RAM"):
            self.ram(access=Access.DURABLE)

    def test_memlock(self):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 * KIB, 8 * KIB))
        os.setuid(NOBODY)
        with self.refused("may lock 8 KiB", length=64 * KIB):
            self.ram()

    def test_bad_buffer(self):
        address = map_range(0, mmap.PAGESIZE, mmap.PROT_READ, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        with self.refused(f"{address:#x}"):
            MR(self.target.pd, 8, e.IBV_ACCESS_LOCAL_WRITE, address)

    def test_needs_on_demand(self):
        if platform.release().startswith("6.1."):
            self.skipTest("Linux 6.1 pins a file's pages")
        file = self.enterContext(tempfile.NamedTemporaryFile(dir="/var/tmp"))
        file.truncate(mmap.PAGESIZE)
        with self.refused("", status="EOPNOTSUPP"):
            Region(self.target, self.own(Mapping([Piece(mmap.PAGESIZE, file.name)])),
                   Access.VOLATILE)

    def test_verb_failed(self):
        with self.refused("", opcode="mmap"):
            mmap.mmap(self.target.context.cmd_fd, mmap.PAGESIZE, offset=GIB)


class FindingCauses(CauseCase):
    def finds(self, mistake, text):
        outcome = lab("run", "--strict", "--", "example_mistakes", mistake)
        self.assertIn(outcome.status, (1, FOUND), outcome.output)
        self.told(text, finding=self.cause, process="example_mistake")

    def test_send_buffer_changed(self):
        self.finds("reuse-send", "in a WRITE of 4096 bytes at 0x")

    def test_missing_fence(self):
        self.finds("no-fence", "request with wr_id 1 is to fill")

    def test_never_signalled(self):
        self.finds("no-signal", "all 31 slots")

    def test_stale_mapping(self):
        self.finds("unmapped", "(wr_id 1)")

    def test_path_mtu_exceeds_link(self):
        self.finds("big-mtu", "is 4096, but the port's active_mtu is 1024")


class Table(CauseCase):
    def test_every_cause_has_a_test_that_produces_it(self):
        tested = {name.removeprefix("test_").partition("__")[0]
                  for suite in [*globals().values(), test_wire_causes.WireCauses]
                  if inspect.isclass(suite) and suite is not Table
                  for name in vars(suite) if name.startswith("test_")}
        self.assertEqual(tested, set(causes.CODES))
