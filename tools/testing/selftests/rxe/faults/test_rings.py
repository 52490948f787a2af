# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A process that scribbles over the rings that it shares with the driver."""

import struct
from pathlib import Path

from pyverbs.pyverbs_error import PyverbsRDMAError

from faults.traffic import Traffic
from rig.case import Case
from rig.mapping import view_of
from rig.qp import Status

HEADER_FIELDS = 0, 4, 128, 256
PRODUCER, FIRST_SLOT = 128, 384
SEND_REQUEST = 208 + 16
OPCODE = 12
# The opcode of the kernel's verbs, and the first beyond those of the user ABI.
REG_MR = 0x20, 0x10


def rings():
    for line in Path("/proc/self/maps").read_text().splitlines():
        if "/dev/infiniband/uverbs" in line:
            yield tuple(int(end, 16) for end in line.split()[0].split("-"))


def ring_doorbell(qp):
    """Of the provider's calls, only this one trusts nothing in the ring."""
    try:
        with qp.batch():
            pass
    except PyverbsRDMAError:
        pass


class Scribble(Case):
    def start(self):
        """Traffic, and views of all of its rings."""
        others = set(rings())
        traffic = Traffic(self)
        views = [view_of(start, end - start) for start, end in set(rings()) - others]
        self.assertEqual(len(views), 6)
        return traffic, views

    def survive(self, scribble):
        bystander = Traffic(self)
        for _ in range(12):
            traffic, views = self.start()
            traffic.top_up()
            for _ in range(4):
                for view in views:
                    scribble(view)
                ring_doorbell(traffic.requester)
                ring_doorbell(traffic.responder)
            traffic.requester.close()
            traffic.responder.close()
        bystander.run()
        self.assertIsNone(bystander.first_error())

    def awkward_word(self):
        return self.random.choice([0, 1, 8, 14, 15, 127, 128, 2**31, 2**32 - 1,
                                   self.random.getrandbits(32)])

    def test_sizes_and_indices(self):
        self.survive(lambda view: struct.pack_into(
            "I", view, self.random.choice(HEADER_FIELDS), self.awkward_word()))

    def test_requests_in_flight(self):
        def scribble(view):
            slot = 1 << struct.unpack_from("I", view)[0]
            for start in range(FIRST_SLOT, min(len(view) - slot, 48 * slot), slot):
                field = self.random.randrange(0, min(slot, SEND_REQUEST), 4)
                struct.pack_into("I", view, start + field, self.awkward_word())
            struct.pack_into("I", view, PRODUCER, self.random.randrange(48))

        self.survive(scribble)

    def test_everything(self):
        def scribble(view):
            view[:] = self.random.randbytes(len(view))

        self.survive(scribble)

    def test_a_process_cannot_post_a_fast_registration(self):
        for opcode in REG_MR:
            traffic, views = self.start()
            mark = 0x0123456789abcdef
            with traffic.requester.batch():
                traffic.requester.qp.wr_id = mark
                traffic.requester.flush(traffic.remote.whole)
                (ring,) = (view for view in views
                           if struct.unpack_from("Q", view, FIRST_SLOT) == (mark,))
                struct.pack_into("I", ring, FIRST_SLOT + OPCODE, opcode)
            self.assertEqual(traffic.requester.statuses(), [Status.LOC_QP_OP_ERR])
