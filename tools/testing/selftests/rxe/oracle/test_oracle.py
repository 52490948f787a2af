# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""No persistent FLUSH is answered before its updates are written back."""

from collections import deque

from kselftest import machine
from oracle.case import OracleCase
from oracle.mix import Kind
from peer import messages
from peer.case import PeerCase, plug_in, unplug
from peer.packet import ACK
from peer.wire import NETDEV
from rig import filesystem
from rig.device import Access
from rig.mapping import DAX_ALIGNMENT
from rig.qp import MTU

setUpModule, tearDownModule = plug_in, unplug

BURSTS = 1000 if machine.is_slow() else 80


class OnTheWire(PeerCase, OracleCase):
    """The answer is the first packet to leave with that PSN or a later one."""

    def packets(self, psn, request):
        span = self.span(request)
        match request.kind:
            case Kind.WRITE:
                return messages.write(psn, span, request.after)
            case Kind.SEND:
                return messages.send(psn, request.after)
            case Kind.FETCH_ADD:
                return [messages.fetch_add(psn, span, request.addend)]
            case Kind.COMPARE_SWAP:
                return [messages.compare_swap(psn, span, request.old,
                                              request.new)]
            case Kind.ATOMIC_WRITE:
                return [messages.atomic_write(psn, span, request.after)]
        return [messages.flush(psn, *self.flush_arguments(request))]

    def test_write_back_precedes_the_response(self):
        self.connect()
        self.trace.watch_transmissions(NETDEV)
        psn = 0
        flushes, responses = deque(), deque()
        for _ in range(BURSTS):
            for request in self.mix.burst():
                packets = self.packets(psn, request)
                if request.is_flush:
                    flushes.append((psn, request))
                self.announce(request, self.qp)
                self.peer.send(*packets)
                psn += len(packets)
            while not responses or responses[-1] < psn - 1:
                response = self.peer.receive()
                self.assertEqual(response.syndrome, ACK, response)
                responses.append(response.psn)
            self.qp.poll()

        def answered():
            sent = responses.popleft() if responses else psn
            while flushes and flushes[0][0] <= sent:
                yield flushes.popleft()[1]

        self.judge(answered)


class ThroughVerbs(OracleCase):
    """The answer is the completion: later, but it covers batches and the
    path within one device, which the scripted peer cannot reach."""

    def post(self, qp, request, local):
        span = self.span(request)
        match request.kind:
            case Kind.WRITE:
                qp.write(local, span)
            case Kind.SEND:
                qp.send(local)
            case Kind.FETCH_ADD:
                qp.fetch_add(local, span, request.addend)
            case Kind.COMPARE_SWAP:
                qp.compare_swap(local, span, request.old, request.new)
            case Kind.ATOMIC_WRITE:
                qp.atomic_write(span, request.after)
            case _:
                qp.flush(*self.flush_arguments(request))

    def test_write_back_precedes_the_completion_between_devices(self):
        requester, responder = self.pair()
        local = self.ram(device=self.initiator)
        for _ in range(BURSTS):
            burst = self.mix.burst()
            with requester.batch():
                for slot, request in enumerate(burst):
                    self.announce(request, responder)
                    self.post(requester, request,
                              local.store(slot * 8 * MTU, request.after))
            for request in burst:
                self.assert_succeed(requester)
                if request.is_flush:
                    self.trace.mark("completion")
            responder.poll()
        flushes = (r for r in self.mix.requests if r.is_flush)
        self.judge(lambda: iter([next(flushes)]))

    def test_write_back_precedes_the_completion_within_a_device(self):
        self.initiator = self.target
        self.test_write_back_precedes_the_completion_between_devices()


class OnDemand(OnTheWire):
    access = Access.DURABLE | Access.ON_DEMAND


class SparseExt4(OnDemand):
    setup = filesystem.EXT4

    def pieces(self):
        return [self.own(filesystem.Filesystem(self.setup)).sparse_file(3 * DAX_ALIGNMENT)]


class SparseExt4WithMapSync(SparseExt4):
    setup = filesystem.EXT4_MAP_SYNC


class SparseXfsWithMapSync(SparseExt4):
    setup = filesystem.XFS_MAP_SYNC


class SparseVirtio(SparseExt4):
    setup = filesystem.EXT4_VIRTIO
