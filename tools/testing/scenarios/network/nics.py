# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Bulk data through the drivers of emulated NICs, with their default offloads."""

import pytest

from benchmarks.bench_links import LINKS
from harness.guest import Guest

NICS = [link for link in LINKS if link.model]


@pytest.fixture(scope="module")
def guest():
    with Guest("nics", qemu_args=[word for nic in NICS for word in nic.qemu_args()]) as booted:
        yield booted


def total(guest, counter):
    return sum(map(int, guest.run(
        f"cat /sys/class/infiniband/rxe?/ports/1/hw_counters/{counter}").output.split()))


@pytest.mark.parametrize("nic", NICS, ids=lambda nic: nic.name)
def test_every_packet_is_valid_and_none_is_repeated(guest, nic):
    nic.plug_in(guest)
    for prefix in "192.0.2.", "2001:db8::":
        guest.run(f"rflush-bench --local -s {prefix}2 --source {prefix}1 --raw --op write,read "
                  "--size 64K --depth 2 --count 20 --retransmit-after 5000")
    assert total(guest, "rcvd_pkts") > 4 * 20 * 64
    for counter in "bad_icrc", "bad_packet", "retransmits":
        assert total(guest, counter) == 0, counter
