# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""NFS over RDMA, which registers memory for each call and has the server invalidate it."""

import contextlib
import mmap
import os
import random
import re
import signal
import tempfile
from pathlib import Path

from clients.consumer import Consumer
from faults.netem import netem
from kselftest import machine, shell
from kselftest.waiting import wait_until
from rig.device import Device

NFSD = Path("/proc/fs/nfsd")
TRACE = Path("/sys/kernel/tracing/instances/rxe_nfs")
EVENTS = ["xprtrdma_chunk_read", "xprtrdma_chunk_reply", "svcrdma_post_read_chunk",
          "svcrdma_post_send", "xprtrdma_mr_localinv", "xprtrdma_wc_li_wake", "nfs4_readdir",
          "nfs4_symlink"]
PORT = 20049
# Inline, just too large for that, unaligned, and several calls of the largest size.
SIZES = [1, 900, 4097, 70001, (3 << 20) + 5]


def read_from_server(path):
    """Reads past the client's cache."""
    fd = os.open(path, os.O_RDONLY | os.O_DIRECT)
    try:
        buffer = mmap.mmap(-1, 4 << 20)
        return buffer[:os.readv(fd, [buffer])]
    finally:
        os.close(fd)


def trace():
    return (TRACE / "trace").read_text()


class Nfs(Consumer):
    def setUp(self):
        super().setUp()
        machine.need_program("rpc.nfsd", "nfs-kernel-server")
        machine.expect_kernel_message(r"^NFSD: ")
        self.load("rpcrdma")
        self.served = self.mount("-t", "tmpfs", "tmpfs")
        self.serve()
        self.mounted = self.mount("-t", "nfs", f"{self.there}:/",
                                  "-o", f"vers=4.2,proto=rdma,port={PORT},actimeo=600")

    def mount(self, *what):
        where = Path(tempfile.mkdtemp())
        self.addCleanup(where.rmdir)
        shell.run("mount", *what, where)
        self.addCleanup(shell.run, "umount", where)
        return where

    def serve(self):
        shell.run("modprobe", "nfsd")
        shell.run("mount", "-t", "nfsd", "nfsd", NFSD)
        self.addCleanup(shell.run, "umount", NFSD)
        export = f"{self.here}:{self.served}"
        shell.run("exportfs", "-i", "-o", "rw,fsid=0,insecure,no_root_squash", export)
        self.addCleanup(shell.run, "exportfs", "-u", export)
        self.enterContext(shell.background("rpc.mountd", "--foreground", "--no-nfs-version", 3))
        shell.run("rpc.nfsd", "--no-nfs-version", 3, "--grace-time", 10, f"--rdma={PORT}", 4)
        self.addCleanup((NFSD / "threads").write_text, "0\n")
        # A server that keeps no list of its clients insists on that shortest of waits for them.
        with contextlib.suppress(OSError):
            (NFSD / "v4_end_grace").write_text("Y\n")

    def copy_files(self):
        with self.over_rdma(2 * sum(SIZES)):
            for size in SIZES:
                data, name = random.randbytes(size), f"file-{size}"
                (self.mounted / name).write_bytes(data)
                self.assertTrue((self.served / name).read_bytes() == data, f"writing {name}")
                self.assertTrue(read_from_server(self.mounted / name) == data, f"reading {name}")

    def test_files_arrive_whole_in_both_directions(self):
        self.copy_files()

    def kill_before_the_answer(self, call, returned):
        """`returned` is the tracepoint that the call passes when it has let go of its memory."""
        (TRACE / "trace").write_text("")
        with netem("loss 100%", Device(machine.peer_device())):
            if not (child := os.fork()):
                call()
                os._exit(0)
            wait_until(lambda: re.search("(?s)xprtrdma_chunk.*svcrdma_post", trace()),
                       "the server to reach for the call's memory")
            os.kill(child, signal.SIGKILL)
            wait_until(lambda: "xprtrdma_mr_localinv" in trace(), "the call to give up")
        self.assertEqual(os.waitpid(child, 0)[1], signal.SIGKILL)
        self.assertRegex(trace(), f"(?s)xprtrdma_wc_li_wake.*{returned}")

    def test_a_killed_call_first_takes_its_memory_back_from_the_server(self):
        if machine.device() == machine.peer_device():
            self.skipTest("needs two devices")
        TRACE.mkdir()
        self.addCleanup(TRACE.rmdir)
        (TRACE / "trace_clock").write_text("counter")
        (TRACE / "set_event").write_text("\n".join(EVENTS))
        names = {f"{number:0100}" for number in range(200)}
        (self.served / "directory").mkdir()
        for name in names:
            (self.served / "directory" / name).touch()
        fd = os.open(self.mounted / "directory", os.O_RDONLY)
        self.addCleanup(os.close, fd)

        # A listing offers several regions to write to, and a long link one to read from.
        self.kill_before_the_answer(lambda: os.listdir(fd), "nfs4_readdir")
        self.assertEqual(set(os.listdir(fd)), names)
        target = "x" * 4090
        os.symlink(target, self.mounted / "first")
        self.kill_before_the_answer(lambda: os.symlink(target, self.mounted / "second"),
                                    "nfs4_symlink")
        self.copy_files()
        self.assertEqual(os.readlink(self.served / "first"), target)
        self.assertFalse((self.served / "second").is_symlink())
