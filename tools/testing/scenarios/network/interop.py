# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Every operation between our driver and another, each in a guest.

The other is the kernel's own, or ours as it was at an earlier commit.
"""

import pytest

from harness import build
from harness.guest import Guest, Pmem, linked

EARLIER = "a14f93675788575359ab3e326d01f1873ccc9fc4"
OPERATIONS = 16
LISTENING = "until rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done"
IP_SENDS = "nstat -asz IpOutRequests | awk '/^Ip/ { print $2 }'"
# Prints how many packets it has checked.
CHECK_CAPTURE = """
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.utils import rdpcap
frames = rdpcap("/tmp/capture")
for frame in frames:
    assert len(frame) <= 1514 and frame[IP].flags == "DF" and frame[IP].frag == 0, repr(frame)
    again = frame.copy()
    again[BTH].icrc = None
    assert bytes(again)[-4:] == bytes(frame)[-4:], repr(frame)
print("checked", len(frames))
"""

each_family = pytest.mark.parametrize("address", ["address", "address6"], ids=["ipv4", "ipv6"])
each_way = pytest.mark.parametrize("requester, responder", [("ours", "other"), ("other", "ours")])


def other_guest(name, kernel, pmem):
    if name == "stock":
        # The kernel's own driver has FLUSH from 6.2.
        return Guest(name, driver="stock", pmem=pmem, kernel="6.12" if kernel == "6.1" else kernel)
    if not build.has_commit(EARLIER):
        pytest.skip(f"this clone lacks commit {EARLIER[:7]}: git fetch --unshallow")
    # Its faults are not under test.
    kernel = "6.12" if kernel == "debug" else kernel
    return Guest(name, driver=build.module_at(kernel, EARLIER), pmem=pmem, kernel=kernel)


@pytest.fixture(scope="module", params=["stock", pytest.param("earlier", marks=pytest.mark.slow)])
def guests(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("interop")
    ours = Guest("ours", pmem=[Pmem(folder / "ours")])
    other = other_guest(request.param, ours.kernel, [Pmem(folder / "other")])
    with linked(ours, other):
        if other.driver == "stock":
            other.run("test ! -e /sys/module/rdma_rxe/parameters/implementation")
        yield {"ours": ours, "other": other}


@each_family
@each_way
def test_every_operation(guests, requester, responder, address):
    here, there = (getattr(guests[name], address) for name in (requester, responder))
    server = guests[responder].spawn(["rxe_interop", there])
    try:
        server.wait_for("listening")
        output = guests[requester].run(["rxe_interop", here, there, "all"]).output
    finally:
        server.kill()
    assert output.count(": ok\n") == OPERATIONS


@each_family
@each_way
def test_rdma_cm_connects(guests, requester, responder, address):
    rping = ["rping", "-V", "-v", "-C", "5", "-a", getattr(guests[responder], address)]
    server = guests[responder].spawn([*rping, "-s"])
    guests[responder].run(LISTENING)
    assert guests[requester].run([*rping, "-c"]).output.count("ping data") == 5
    server.wait(120)


# Our own driver has GRO merge the frames, before a capture sees them.
@pytest.mark.parametrize("guests", ["stock"], indirect=True)
def test_batches_reach_stock_as_plain_roce(guests):
    ours, stock = guests["ours"], guests["other"]
    frames = 512
    capture = stock.spawn(f"tcpdump -Z root -B 16384 -s 2000 -c {frames} -i eth0 -w /tmp/capture "
                          f"'src {ours.address} and udp port 4791 and greater 1000'")
    capture.wait_for("listening")
    server = stock.spawn(f"rflush-bench --listen -s {stock.address}")
    try:
        server.wait_for("listening")
        before = int(ours.run(IP_SENDS).output)
        # It compares the data afterwards.
        ours.run(f"rflush-bench --raw -s {stock.address} --op write --size 64K --count 16 "
                 "--global --retransmit-after 1000")
        sends = int(ours.run(IP_SENDS).output) - before
    finally:
        server.kill()
    capture.wait(60)
    assert sends < frames, "the packets did not cross the sender's stack in batches"
    assert f"checked {frames}" in stock.run(["python3", "-c", CHECK_CAPTURE]).output
