# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The harness itself: what every other scenario relies on."""

import pytest

from harness.guest import Guest, Pmem, linked
from harness.host import Failure

STORE = """
import mmap, os, sys
mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 2 << 20)[:8] = sys.argv[2].encode()
"""


def test_trouble_in_a_guest_is_a_failure():
    with pytest.raises(Failure, match="Kernel panic"), Guest(driver=None) as guest:
        text = "$HOME 'a' \"b\" `c` é"
        assert guest.run(["printf", "%s", text]).output == text
        with pytest.raises(Failure, match="status 3:\noops"):
            guest.run("echo oops >&2; exit 3")
        with pytest.raises(Failure, match="never printed"):
            guest.spawn("echo other").wait_for("ready")
        with pytest.raises(Failure, match="1 s passed"):
            guest.run("sleep infinity", timeout=1)
        with pytest.raises(Failure, match="complained"):
            guest.run("echo '<4>WARNING: CPU: 0 PID: 1 at here' >/dev/kmsg")
            # Newer kernels write to the console from a thread, a moment later.
            for _ in range(100):
                guest.run("sleep 0.1")
        sleeper = guest.spawn("sleep infinity")
        sleeper.kill()
        assert sleeper.wait(check=False).status == 137
        guest.run("echo c >/proc/sysrq-trigger")


@pytest.mark.slow
def test_memory_and_link_outlive_a_power_cut(tmp_path):
    devices = [Pmem(tmp_path / "a", 5 << 30), Pmem(tmp_path / "b", virtio=True),
               Pmem(tmp_path / "c,d")]
    with linked(Guest("one", driver="stock", pmem=devices), Guest("two", driver="stock"),
                Guest("three", driver=None)) as (one, *others):
        for index, dax in enumerate(one.dax):
            one.run(["python3", "-c", STORE, dax.path, f"device {index}"])
        one.kill()
        one.boot()
        assert [dax.read(0, 8) for dax in one.dax] == [b"device 0", b"device 1", b"device 2"]
        for other in others:
            other.run(f"ping -c1 -w60 {one.address} && ping -c1 -w60 {one.address6}")
