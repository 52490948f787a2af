# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Machines on a switch, in one guest: each is a network namespace with an rxe link of its name."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from harness.guest import Guest, Process
from kselftest import etcd
from kselftest.namespace import Namespace

ETCD = "etcd"
# No partition ever touches it.
OPERATOR = "operator"
ALLOW = "--allow 198.51.100.0/24"
_FIREWALL = """table bridge lab {
    set blocked { type ifname . ifname; }
    chain dropped {
        udp dport 4791 counter drop
        tcp dport 2379 counter drop
        drop
    }
    chain forward {
        type filter hook forward priority 0
        iifname . oifname @blocked jump dropped
    }
}"""

Event = dict[str, Any]
# From one machine to another. The way back is a route of its own.
Route = tuple[str, str]


def events(output: str) -> list[Event]:
    return [json.loads(line) for line in re.findall(r"^\{.*\}\n", output, re.MULTILINE)]


def between(these: Iterable[str], those: Sequence[str]) -> set[Route]:
    return {route for one in these for other in those for route in ((one, other), (other, one))}


class Lab:
    def __init__(self, guest: Guest, machines: Sequence[str]) -> None:
        self.guest = guest
        self.machines = [ETCD, OPERATOR, *machines]
        self.etcd_url = self.client_url(ETCD)
        steps = ["ip link add switch up type bridge", f"nft '{_FIREWALL}'"]
        for index, name in enumerate(self.machines, 100):
            space = Namespace(name)
            steps += [space.create(),
                      space.plug_in("wire", f"{self.address(name)}/24", outer=f"to-{name}",
                                    index=index),
                      f"ip link set to-{name} master switch"]
            if name != ETCD:
                steps.append(space.add_rxe("wire"))
        guest.run(" &&\n".join(steps))

    def address(self, machine: str) -> str:
        return f"198.51.100.{self.machines.index(machine) + 1}"

    def client_url(self, machine: str) -> str:
        """Where an etcd member on that machine serves its clients."""
        return f"http://{self.address(machine)}:2379"

    def machine(self, endpoint: str) -> str:
        return next(name for name in self.machines if endpoint.startswith(f"{self.address(name)}:"))

    @staticmethod
    def on(machine: str, command: str) -> str:
        return Namespace(machine).inside(command)

    def block(self, routes: Iterable[Route]) -> None:
        """From now on the switch drops all that takes these routes, and nothing else."""
        self.guest.run(["nft", "; ".join(["flush set bridge lab blocked", *(
            f'add element bridge lab blocked {{ "to-{source}" . "to-{target}" }}'
            for source, target in routes)])])

    def dropped(self) -> dict[str, int]:
        """How many packets the switch has dropped so far."""
        rules = self.guest.run("nft list chain bridge lab dropped").output
        return dict(zip(("RoCE", "etcd"), map(int, re.findall(r"packets (\d+)", rules)),
                        strict=True))

    def shape(self, qdisc: str) -> None:
        """Puts a queueing discipline on both ends of every link."""
        self.guest.run(" && ".join(
            f"tc qdisc add dev to-{name} root {qdisc} && "
            f"tc -n {name} qdisc add dev wire root {qdisc}" for name in self.machines))

    def etcd(self) -> str:
        return self.etcd_member(ETCD, "/dev/shm/etcd", [ETCD]) + " --log-level=error"

    def etcd_member(self, machine: str, data: str, members: Sequence[str]) -> str:
        peers = {one: f"http://{self.address(one)}:2380" for one in members}
        return "exec " + self.on(machine, shlex.join(
            etcd.command(data, [self.client_url(machine)], peers, machine)))

    def server(self, machine: str, memory: str, program: str = "rdma_flush_server",
               allow: str = ALLOW) -> str:
        return "exec " + self.on(machine, f"{program} -s {self.address(machine)} -m {memory} "
                                          f"--persistent {allow}")

    def serve(self, memories: dict[str, str], program: str = "rdma_flush_server",
              allow: str = ALLOW) -> None:
        """Starts etcd and these servers, for a test that leaves them running."""
        self.guest.spawn(self.etcd())
        for server in [self.guest.spawn(self.server(*one, program, allow))
                       for one in memories.items()]:
            server.wait_for("listening")

    def plain(self, replicas: Iterable[str]) -> str:
        """The client's options for a log without a coordinator."""
        return " ".join(["--json", *(f"-s {self.address(name)}" for name in replicas)])

    def coordinated(self, replicas: Iterable[str]) -> str:
        return f"--etcd {self.etcd_url} --name log {self.plain(replicas)}"

    def operate(self, arguments: str) -> Process:
        return self.guest.spawn(self.on(OPERATOR, f"rdma_flush_client {arguments}"))
