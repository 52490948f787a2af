# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Offloaded batches that cross the host's bridge, to the kernel's own driver."""

import pytest

from harness.bridge import Bridge
from harness.guest import Guest, linked


def need_taps() -> None:
    try:
        with Bridge(1):
            pass
    except OSError as error:
        pytest.skip(f"cannot make taps: {error}")


def counter(guest: Guest, name: str) -> int:
    return int(guest.run(f"cat /sys/class/infiniband/rxe0/ports/1/hw_counters/{name}").output)


def bench(client: Guest, server: Guest, address: str, operation: str) -> None:
    """rflush-bench compares the data afterwards."""
    target = server.spawn(f"rflush-bench --listen -s {address}")
    try:
        target.wait_for("listening")
        client.run(f"rflush-bench --raw -s {address} --op {operation} --size 64K --depth 2 "
                   "--count 150 --global --retransmit-after 2000")
    finally:
        target.kill()
        target.wait(check=False)


def test_stock_takes_every_segment_at_its_first_try() -> None:
    """Stock has no counter of bad ICRCs, but it drops such a packet, which is then sent again."""
    need_taps()
    ours = Guest("ours", cpus=1)
    stock = Guest("stock", driver="stock", cpus=1,
                  kernel="6.12" if ours.kernel == "6.1" else ours.kernel)
    with linked(ours, stock, bridged=True):
        if "tx-udp-segmentation: on" not in ours.run("ethtool -k eth0").output:
            pytest.skip("the virtio-net of this host or guest cannot segment UDP")
        for address in "address", "address6":
            for client, server, operation in (ours, stock, "write"), (stock, ours, "read"):
                before = counter(ours, "offloaded_pkts")
                bench(client, server, getattr(server, address), operation)
                assert counter(ours, "offloaded_pkts") - before > 4 * 64, (address, operation)
        for name in "retransmits", "duplicate_request", "offload_fallbacks", "bad_icrc":
            assert counter(ours, name) == 0, name
        assert counter(stock, "out_of_seq_request") == 0
