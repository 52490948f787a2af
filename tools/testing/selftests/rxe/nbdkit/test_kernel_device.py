# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The kernel's NBD device, whose I/O scheduler is unsafe on some kernels."""

import json
import mmap
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kselftest import shell
from nbdkit.case import MIB, Case, scheduler_of

WRITERS = 6


class KernelDevice(Case):
    def test_signals_to_writers_that_wait_do_no_harm(self):
        export = self.export(self.serve_dax("8M"))
        device = os.open(self.attach(export), os.O_RDWR | os.O_DIRECT)
        self.addCleanup(os.close, device)
        signal.signal(signal.SIGUSR1, lambda *_: None)
        threads, is_over = set(), threading.Event()

        def write(index):
            threads.add(threading.get_ident())
            # The larger one does not fit the socket's buffer, so its sender has to wait.
            small, large = aligned(bytes(4096)), aligned(os.urandom(MIB // 2))
            while not is_over.is_set():
                for data in small, large:
                    os.pwrite(device, data, index * MIB)
            found = aligned(bytes(len(large)))
            os.preadv(device, [found], index * MIB)
            return found[:] == large[:]

        with ThreadPoolExecutor(WRITERS) as pool:
            writers = [pool.submit(write, index) for index in range(WRITERS)]
            for change in (signal.SIGSTOP, signal.SIGCONT) * 5:
                export.process.popen.send_signal(change)
                for _ in range(10):
                    for thread in list(threads):
                        signal.pthread_kill(thread, signal.SIGUSR1)
                    time.sleep(0.02)
            is_over.set()
        self.assertEqual([writer.result() for writer in writers], [True] * WRITERS)

    def test_the_doctor_finds_a_scheduler_where_it_is_unsafe(self):
        def fixes():
            report = subprocess.run(["rflush-doctor", "--client", "--json"], text=True,
                                    stdout=subprocess.PIPE).stdout
            return [one["fix"] for one in map(json.loads, report.splitlines())
                    if one.get("topic") == device]

        device = self.attach(self.export(self.serve_file()))
        self.assertEqual(fixes(), [])
        if "mq-deadline" not in scheduler_of(device).read_text():
            self.skipTest("the kernel lacks CONFIG_MQ_IOSCHED_DEADLINE")
        scheduler_of(device).write_text("mq-deadline")
        if "nbd_pending_cmd_work" not in Path("/proc/kallsyms").read_text():
            (fix,) = fixes()
            shell.run("sh", "-ec", f'sudo() {{ "$@"; }}\n{fix}')
            self.assertIn("[none]", scheduler_of(device).read_text())
        self.assertEqual(fixes(), [])


def aligned(data):
    buffer = mmap.mmap(-1, len(data))
    buffer.write(data)
    return buffer
