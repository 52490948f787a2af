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
        seconds = 10 if guest.kernel == "debug" else 1
        with pytest.raises(Failure, match=f", {seconds} s passed"):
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


def test_traffic_crosses_the_veth_pair_after_it_was_down():
    def crosses(guest, source, destination, netdev):
        route = guest.run(["ip", "route", "get", destination], check=False).output
        return f"dev {netdev} " in route and f"src {source} " in route

    ends = [("192.0.2.1", "192.0.2.2", "veth0"), ("2001:db8::1", "2001:db8::2", "veth0"),
            ("192.0.2.2", "192.0.2.1", "veth1"), ("2001:db8::2", "2001:db8::1", "veth1")]
    with Guest() as guest:
        guest.run("ip link set veth0 down && ip link set veth1 down")
        for _, destination, _ in ends:
            assert guest.run(["ip", "route", "get", destination], check=False).status
        guest.run("ip link set veth0 up && ip link set veth1 up")
        for source, destination, netdev in ends:
            guest.run(["ping", "-c1", "-i0.2", "-w30", destination])
            assert crosses(guest, source, destination, netdev)
        for index in "1", "2":
            guest.run(f"ibv_rc_pingpong -d rxe1 -g {index} -n 5 & "
                      "until ss -Hltn | grep -q 18515; do sleep 0.1; done; "
                      f"ibv_rc_pingpong -d rxe0 -g {index} -n 5 localhost && wait $!")
