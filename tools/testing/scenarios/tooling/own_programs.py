# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rxe-vm and its pytest fixture, used from a folder outside the checkout."""

import os
import pty
import random
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from harness import kernels, root
from harness.host import CHECKOUT, output
from scenarios.network.offload import need_taps

RXE_VM = CHECKOUT / "scripts/rxe-vm"
EXAMPLE = CHECKOUT / "tools/examples/rxe-vm"
# A first run may have to download and to build.
SECONDS = 1200

pytestmark = pytest.mark.kernel(kernels.DEFAULT)


@pytest.fixture
def project():
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "my project, it's $HOME")
        shutil.copytree(EXAMPLE, folder)
        yield folder


def call(folder, *argv, data=b"", **variables):
    environment = {**os.environ, "PATH": f"{RXE_VM.parent}:{os.environ['PATH']}", **variables}
    return subprocess.run(argv, cwd=folder, input=data, capture_output=True, env=environment,
                          timeout=SECONDS)


def build_on_debian_13(project):
    """The host may lack libibverbs-dev, so the root of the other guests stands in for it."""
    output(root.inside(["make"], {"/project": project}, cwd="/project"))


def processes_with(mark):
    def has_mark(process):
        try:
            return f"MARK={mark}".encode() in (process / "environ").read_bytes()
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if has_mark(process)]


def test_a_command_runs_as_it_would_on_the_host(project):
    data, text = random.Random(1).randbytes(1 << 20), "two\nlines, 'quoted' $(and) é"
    outside = project.with_name("outside")
    outside.write_text("from the host\n")
    script = """
        cat
        printf %s "$1|$TEXT" >&2
        cp ../outside seen; echo changed >../outside
        { nproc; cat "/sys/block/${RXE_DISK#/dev/}/size" /sys/module/rdma_rxe/parameters/batching
          rdma_flush_server -s node0 -m "$RXE_DAX" --persistent --once >server.log &
          until grep -qs listening server.log; do sleep 0.1; done
          rdma_flush_client -s node0 --method native put Makefile >/dev/null; } >facts
        rxe-lab run --strict --fault verb,op=reg_mr -- rflush-doctor /var/tmp >lab.log 2>&1 || :
        exit 42"""
    done = call(project, RXE_VM, "--nvdimm", "50mb", "--disk", "1.5GiB", "--cpus", "1", "--timeout",
                "5m", "--module-args", "batching=N", "--", "sh", "-ec", script, "sh", text,
                data=data, TEXT=text, KERNEL="a variable of the user's")
    assert done.returncode == 42, done.stderr
    assert done.stdout == data
    assert done.stderr.decode().endswith(f"{text}|{text}")
    assert (project / "seen").read_text() == outside.read_text() == "from the host\n"
    assert (project / "facts").read_text().split() == ["1", str(3 << 20), "N"]
    assert "ibv_reg_mr with ENOMEM: rxe-lab injected" in (project / "lab.log").read_text()


@pytest.mark.slow
def test_nodes_offload_segmentation_where_there_are_taps(project: Path) -> None:
    need_taps()
    done = call(project, RXE_VM, "--nodes", "2", "--root", root.TREE, "--no-programs", "--cpus",
                "1", "--", "ethtool", "-k", "eth0")
    assert b"tx-udp-segmentation: on" in done.stdout, done


def test_the_example_passes_on_two_machines(project):
    build_on_debian_13(project)
    done = call(project, "./check.sh", "--root", root.TREE, "--no-programs", "--cpus", "1")
    assert done.returncode == 0, done
    assert b"ok WRITE and READ\nok FLUSH\n" in done.stdout


@pytest.mark.parametrize(("arguments", "cause"), [
    ("--nvdimm lots true", "'lots' is not a size"), ("--memory 2048 true", "is 2048 bytes"),
    ("--timeout soon true", "'soon' is not a time"), ("--nodes 0 true", "1 to 32 nodes"),
    ("--nodes 2", "need a command"), ("--driver siw true", "ours, stock or none"),
    ("--kernel 5.4 true", "unknown kernel '5.4'"), ("--kernel . true", "has no .config"),
    ("--root . true", "has no bin/sh"), ("--share / true", "cannot share /"),
    ("--share absent true", "no folder 'absent'"), ("--node-count 2 true", "--node-count"),
    ("--module-args diskflush=1 true", "disk_flush")])
def test_a_slip_is_refused_with_its_cause(project, arguments, cause):
    done = call(project, RXE_VM, *arguments.split())
    assert done.returncode == 125 and cause in done.stderr.decode()


def test_ctrl_c_leaves_no_process(project):
    with subprocess.Popen([RXE_VM, "--no-programs", "--driver", "none", "--", "sh", "-c",
                           "trap '' INT; echo started; sleep 600"], cwd=project, process_group=0,
                          env={**os.environ, "MARK": str(project)}, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as run:
        assert run.stdout.readline() == b"started\n"
        assert len(processes_with(project)) == 2
        # To rxe-vm alone, since the emulator would end by itself at a terminal's Ctrl-C.
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    assert processes_with(project) == []


@pytest.mark.slow
@pytest.mark.parametrize(("options", "script", "status", "said"), [
    ("--nodes 3", "case $RXE_NODE in 0) sleep 600;; 1) ;; 2) sleep 3; exit 7;; esac", 7, ""),
    ("--timeout 2", "sleep 600", 124, "did not end within 2 s"),
    ("--kernel 7.3", "echo '<4>WARNING: CPU: 0 PID: 1 at here' >/dev/kmsg", 125, "at here"),
    ("--driver stock", "echo c >/proc/sysrq-trigger", 125, "Kernel panic")])
def test_trouble_ends_the_run(project, options, script, status, said):
    done = call(project, RXE_VM, "--no-programs", *options.split(), "--", "sh", "-c", script)
    assert done.returncode == status and said in done.stderr.decode()


@pytest.mark.slow
def test_a_failing_example_gives_its_own_status(project):
    source = project / "mailbox.c"
    source.write_text(source.read_text().replace("transfer(id, mailbox, sent, 1);", ""))
    build_on_debian_13(project)
    done = call(project, "./check.sh", "--root", root.TREE, "--no-programs")
    assert done.returncode == 3 and b"came back changed" in done.stdout


@pytest.mark.slow
def test_the_examples_power_cut_from_pytest(project):
    build_on_debian_13(project)
    test = project / "test_mailbox.py"
    test.write_text(test.read_text().replace("(2, ", f"(2, root={str(root.TREE)!r}, "))
    done = call(project, sys.executable, "-m", "pytest", PYTHONPATH=str(RXE_VM.parent))
    assert done.returncode == 0 and b" 1 passed" in done.stdout, done


@pytest.mark.slow
def test_the_shell_has_a_terminal_and_job_control(project):
    ours, theirs = pty.openpty()
    output(["stty", "-F", os.ttyname(theirs), "rows", "31", "columns", "97"])
    modes = output(["stty", "-gF", os.ttyname(theirs)])

    def expect(text):
        seen, deadline = b"", time.monotonic() + SECONDS
        while text not in seen:
            assert select.select([ours], [], [], deadline - time.monotonic())[0], seen
            seen += os.read(ours, 4096)

    with subprocess.Popen(["setsid", "--ctty", RXE_VM, "--no-programs", "--timeout", "5m"],
                          cwd=project, env={**os.environ, "SHELL": "/bin/sh", "PS1": "ready> "},
                          stdin=theirs, stdout=theirs, stderr=theirs) as run:
        expect(b"ready> ")
        os.write(ours, b"sh -c 'stty size; exec sleep 600'\r")
        expect(b"31 97")
        os.write(ours, b"\x03")
        expect(b"ready> ")
        os.write(ours, b"exit 5\r")
        assert run.wait(SECONDS) == 5
    assert output(["stty", "-gF", os.ttyname(theirs)]) == modes
