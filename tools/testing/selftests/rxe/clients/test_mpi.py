# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Open MPI over UCX, with no setting of UCX's."""

import os
import unittest
from pathlib import Path

from clients.consumer import received_bytes
from kselftest import machine, shell

# Short, copied, and fetched by READ.
SIZES = [1, 3000, 20000, 1 << 20]


class OpenMpi(unittest.TestCase):
    def test_messages_arrive_over_ucx(self):
        machine.need_program("mpirun", "openmpi-bin")
        machine.need_scratch()
        if not Path("/proc/self/ns/ipc").exists():
            self.skipTest("this kernel has no IPC namespaces, to keep the ranks' memory apart")
        self.assertFalse([name for name in os.environ if name.startswith("UCX_")])
        before = received_bytes()
        # Debian turns UCX off by default. Ranks that shared memory would not need a network, and
        # beside a netdev as fast as veth they would be introduced by TCP, and not by datagrams.
        output = shell.run("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh",
                           "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 2,
                           "--mca", "pml", "ucx", "unshare", "--ipc",
                           "python3", Path(__file__).with_name("mpi_rank.py"), *SIZES)
        self.assertEqual(output.count("verified"), 2, output)
        self.assertGreater(received_bytes() - before, sum(SIZES))
