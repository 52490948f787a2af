# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The links that can join rxe0 and rxe1 in one guest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.guest import Guest
from kselftest.namespace import Namespace

_MAC = "02:00:00:01:0"
_SEGMENTS = "tso off tx-udp-segmentation off tx-gso-list off"


@dataclass(frozen=True)
class Link:
    """Its script makes the netdevs ${link}0 and ${link}1."""

    name: str
    title: str
    script: str = ""
    # QEMU's name for a NIC, and Linux's for its driver.
    model: str = ""
    module: str = ""
    hub: int = 0
    # The NICs are on taps and a bridge of the host, and not on a hub of QEMU's.
    bridged: bool = False
    # Whether QEMU keeps to one core of the host, if the link has NICs.
    pinned: bool = True
    prefix: str = "192.0.2."

    def qemu_args(self, taps: Sequence[int] = ()) -> list[str]:
        """Two NICs on a hub of their own, or on these taps."""
        return [word for end in (0, 1) for word in (
            "-netdev", (f"tap,fd={taps[end]}" if self.bridged else f"hubport,hubid={self.hub}")
            + f",id={self.name}{end}", "-device",
            f"{self.model},netdev={self.name}{end},romfile=,mac={_MAC}{self.hub}:0{end}"
            # An igb's virtual functions take two more slots, 16 further on.
            + f",addr={12 + 2 * end:x}" * (self.model == "igb"))]

    def plug_in(self, guest: Guest) -> None:
        find = f"""modprobe {self.module}
                   for end in 0 1; do
                       file=$(grep -l {_MAC}{self.hub}:0$end /sys/class/net/*/address)
                       ip link set "$(basename "${{file%/*}}")" down name $link$end
                   done"""
        guest.run(["sh", "-ec", f"""link={self.name}
            {find if self.model else ""}
            {self.script}
            scripts/guest/pair.sh ${{link}}0 ${{link}}1
            ping -c1 -i0.2 -w30 -I 192.0.2.1 192.0.2.2"""])


def _above_veth(make: str) -> str:
    return f"""ip link add low-${{link}}0 type veth peer name low-${{link}}1
               for netdev in ${{link}}0 ${{link}}1; do
                   ip link set low-$netdev up
                   {make}
               done"""


def _offload(state: str, mtu: int = 1500) -> str:
    return f"""for netdev in ${{link}}0 ${{link}}1; do
                   ethtool -K $netdev tx-udp-segmentation {state}
                   ip link set $netdev mtu {mtu}
               done"""


VETH = Link("veth", "bare veth")
VM = Link("vm", "virtio-net on the host's bridge", _offload("on"), model="virtio-net-pci",
          module="virtio_net", hub=4, bridged=True)
LINKS = [
    VM,
    replace(VM, name="vm6", title="that bridge, over IPv6", prefix="2001:db8::"),
    replace(VM, name="vm9000", title="that bridge, at MTU 9000", script=_offload("on", 9000)),
    replace(VM, name="vmoff", title="that bridge, with tx-udp-segmentation off",
            script=_offload("off")),
    replace(VM, name="vmfree", title="that bridge, with QEMU unpinned", pinned=False),
    Link("virtio", "virtio-net without offloads", model="virtio-net-pci", module="virtio_net",
         hub=1),
    Link("e1000e", "e1000e", model="e1000e", module="e1000e", hub=2),
    Link("igb", "igb, whose offload fails", model="igb", module="igb", hub=3),
    Link("merging", "veth that segments and merges",
         f"""ip link add merging0 type veth peer name merging1
             for end in 0 1; do ethtool -K merging$end {_SEGMENTS} gro on; done"""),
    Link("macvlan", "macvlan on veth",
         _above_veth("ip link add $netdev link low-$netdev type macvlan")),
    Link("bridge", "a bridge on veth",
         _above_veth("ip link add $netdev type bridge; ip link set low-$netdev master $netdev")),
    VETH,
]

# What happens in the router is hidden from the ends, as it would be in a switch.
_ROUTER = Namespace("router")
ROUTED = Link("routed", "veth through a router", "\n".join([_ROUTER.create(), *(f"""
    {_ROUTER.plug_in(f"port{end}", "192.0.2.254/32", outer=f"routed{end}", index=100 + end)}
    ethtool -K routed{end} tso off
    {_ROUTER.inside("ip")} route add 192.0.2.{end + 1} dev port{end}
    {_ROUTER.inside("sysctl")} -qw net.ipv4.ip_forward=1 net.ipv4.conf.port{end}.proxy_arp=1 \\
        net.ipv4.neigh.port{end}.proxy_delay=0""" for end in (0, 1))]))
