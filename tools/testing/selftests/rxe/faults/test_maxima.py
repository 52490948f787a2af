# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Many programs pass the device's maxima as they are, so those must be cheap."""

from pyverbs.cq import CQ
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr

from faults.test_limits import Cgroup
from rig.case import Case
from rig.mapping import MIB


class Maxima(Case):
    def charged_for(self, create):
        """What a cgroup pays for the objects."""
        limits = self.target.context.query_device()
        cgroup = self.own(Cgroup())
        cgroup.enter()
        try:
            before = cgroup.charged()
            for made in create(limits):
                self.own(made)
            return cgroup.charged() - before
        finally:
            (cgroup.folder.parent / "cgroup.procs").write_text("0")

    def test_twelve_of_the_largest_cqs_fit_a_small_cgroup(self):
        self.assertLess(self.charged_for(lambda limits: (
            CQ(self.target.context, limits.max_cqe) for _ in range(12))), 64 * MIB)

    def test_a_shared_receive_with_the_longest_scatter_list_takes_512_bytes(self):
        receives = 32767
        self.assertLess(self.charged_for(lambda limits: [SRQ(self.target.pd, SrqInitAttr(
            SrqAttr(max_wr=receives, max_sge=limits.max_srq_sge)))]), 512 * receives + 2 * MIB)
