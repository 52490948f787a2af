# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A network namespace that stands in for another machine.

The methods return shell commands, so that a selftest can run them and a scenario can send them to
its guest.
"""

import shlex
from dataclasses import dataclass


def _batch(program: str, *lines: str) -> str:
    return f"printf '%s\\n' {shlex.join(lines)} | {program} -batch -"


@dataclass(frozen=True)
class Namespace:
    name: str

    @property
    def enter(self) -> list[str]:
        """The words that run the command after them in this namespace."""
        return ["nsenter", f"--net=/run/netns/{self.name}"]

    def inside(self, command: str) -> str:
        return f"{shlex.join(self.enter)} {command}"

    def create(self) -> str:
        return f"ip netns add {self.name}"

    def delete(self) -> str:
        return f"ip netns delete {self.name}"

    def plug_in(self, netdev: str, *addresses: str, outer: str, index: int) -> str:
        """Adds a veth pair: `netdev` in this namespace, and `outer` in the caller's.

        When ARP fails, rdma_cm ends the connections to that address in every namespace whose
        netdev has the same index. So give each netdev an index of its own.
        """
        return " && ".join([
            _batch("ip", f"link add {netdev} index {index} netns {self.name} type veth "
                         f"peer name {outer}", f"link set {outer} up"),
            _batch(self.inside("ip"),
                   *(f"address add {one} dev {netdev}" + " nodad" * (":" in one)
                     for one in addresses),
                   "link set lo up", f"link set {netdev} up")])

    def add_rxe(self, netdev: str) -> str:
        """Adds an RDMA device with the namespace's name."""
        return self.inside(f"rdma link add {self.name} type rxe netdev {netdev}")
