# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Every operation between our driver and the kernel's own, each in a guest."""

import pytest

from harness.guest import Guest, Pmem, linked

OPERATIONS = 16
LISTENING = "until rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done"

pytestmark = [pytest.mark.parametrize("address", ["address", "address6"], ids=["ipv4", "ipv6"]),
              pytest.mark.parametrize("requester, responder", [("ours", "stock"), ("stock", "ours")])]


@pytest.fixture(scope="module")
def guests(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interop")
    ours = Guest("ours", pmem=[Pmem(folder / "ours")])
    # The kernel's own driver has FLUSH from 6.2.
    stock = Guest("stock", driver="stock", pmem=[Pmem(folder / "stock")],
                  kernel="6.12" if ours.kernel == "6.1" else ours.kernel)
    with linked(ours, stock):
        stock.run("test ! -e /sys/module/rdma_rxe/parameters/implementation")
        yield {"ours": ours, "stock": stock}


def test_every_operation(guests, requester, responder, address):
    here, there = (getattr(guests[name], address) for name in (requester, responder))
    server = guests[responder].spawn(["rxe_interop", there])
    try:
        server.wait_for("listening")
        output = guests[requester].run(["rxe_interop", here, there, "all"]).output
    finally:
        server.kill()
    assert output.count(": ok\n") == OPERATIONS


def test_rdma_cm_connects(guests, requester, responder, address):
    rping = ["rping", "-V", "-v", "-C", "5", "-a", getattr(guests[responder], address)]
    server = guests[responder].spawn([*rping, "-s"])
    guests[responder].run(LISTENING)
    assert guests[requester].run([*rping, "-c"]).output.count("ping data") == 5
    server.wait(120)
