# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Bulk data through the drivers of emulated NICs."""

import pytest

from benchmarks.bench_links import LINKS
from harness.guest import Guest

NICS = [link for link in LINKS if link.model and not link.bridged]
IGB = next(nic for nic in NICS if nic.name == "igb")


@pytest.fixture(scope="module")
def guest():
    with Guest("nics", qemu_args=[word for nic in NICS for word in nic.qemu_args()]) as booted:
        yield booted


def total(guest, counter):
    return sum(map(int, guest.run(
        f"cat /sys/class/infiniband/rxe?/ports/1/hw_counters/{counter}").output.split()))


def move_data(guest: Guest) -> None:
    """rflush-bench compares the data afterwards."""
    for prefix in "192.0.2.", "2001:db8::":
        guest.run(f"rflush-bench --local -s {prefix}2 --source {prefix}1 --raw --op write,read "
                  "--size 64K --depth 2 --count 20 --retransmit-after 5000")


def test_rc_goes_on_where_a_nic_spoils_the_batches_that_it_takes(guest: Guest) -> None:
    """QEMU's igb turns a batch into IPv4 fragments, and drops one over IPv6."""
    IGB.plug_in(guest)
    guest.run("for end in 0 1; do ethtool -K igb$end tx-udp-segmentation on; done")
    move_data(guest)
    assert total(guest, "offload_fallbacks") >= 4


@pytest.mark.parametrize("nic", NICS, ids=lambda nic: nic.name)
def test_every_packet_is_valid_and_none_is_repeated(guest, nic):
    nic.plug_in(guest)
    if nic == IGB:
        guest.run("for end in 0 1; do ethtool -K igb$end tx-udp-segmentation off; done")
    move_data(guest)
    assert total(guest, "rcvd_pkts") > 4 * 20 * 64
    for counter in "bad_icrc", "bad_packet", "retransmits":
        assert total(guest, counter) == 0, counter
