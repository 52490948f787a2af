# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What is done to a cluster: single faults, and rounds in which they overlap."""

import random
import signal
from collections.abc import Callable, Sequence

from harness.host import say
from scenarios.failover.cluster import FOLLOWER, SERVERS, WRITERS, Cluster, Program, Style
from scenarios.failover.lab import ETCD, Route, between, events

Cure = Callable[[], None]


class Faults:
    """The seed decides what is done. How far the programs have got by then is up to them."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.cluster = cluster
        self.chance = random.Random(seed)
        self.count = 0
        self._cures: list[Cure] = []
        self._partitions: list[set[Route]] = []

    def play(self, round: Callable[["Faults"], None]) -> None:
        self.cluster.note(f"ROUND {round.__name__}")
        self.cluster.hurry()
        round(self)
        while self._cures:
            self.heal(self.chance.choice(self._cures))
        self.cluster.settle(self.cluster.replicas)
        say(f"{round.__name__}: {self.count} faults so far, "
            f"{self.cluster.history.last_promised} records, epoch {self.cluster.leader().epoch}")

    def heal(self, cure: Cure) -> None:
        self._cures.remove(cure)
        cure()

    def _begin(self, kind: str, what: object, undo: Cure) -> Cure:
        def cure() -> None:
            self.cluster.note(f"HEAL {kind}: {what}")
            undo()

        self.cluster.note(f"FAULT {kind}: {what}")
        self.cluster.counts[kind] += 1
        self.count += 1
        self._cures.append(cure)
        return cure

    def _take_down(self, kind: str, machine: str) -> Cure:
        self.cluster.down.add(machine)
        return self._begin(kind, machine, lambda: self.cluster.down.discard(machine))

    def kill(self, machine: str) -> Cure:
        cure = self._take_down("kills", machine)
        self.cluster.kill(machine)
        return cure

    def cut(self, server: str) -> Cure:
        if self.cluster.on_stock:
            return self.kill(server)
        cure = self._take_down("cuts", server)
        lose = self.chance.choice(["all", f"some --seed {self.chance.randrange(1 << 16)}"])
        output = self.cluster.lab.guest.run(
            f"rflush-powercut --json cut {server} --kill --lose {lose}").output
        self.cluster.counts["bytes lost in cuts"] += events(output)[-1]["bytes_lost"]
        self.cluster.kill(server)
        return cure

    def pause(self, machine: str) -> Cure:
        self.cluster.signal(machine, signal.SIGSTOP)
        return self._begin("pauses", machine, lambda: self.cluster.signal(machine, signal.SIGCONT))

    def partition(self, *groups: set[Route]) -> list[Cure]:
        """They begin at the same instant, and each has its own cure."""
        def apply() -> None:
            self.cluster.lab.block(set().union(*self._partitions))

        def begin(routes: set[Route]) -> Cure:
            def undo() -> None:
                self._partitions.remove(routes)
                apply()

            self._partitions.append(routes)
            return self._begin("partitions", " ".join(map(">".join, sorted(routes))), undo)

        cures = [*map(begin, groups)]
        apply()
        return cures

    def _some(self, machines: Sequence[str]) -> list[str]:
        return self.chance.sample(machines, self.chance.randint(1, len(machines)))

    def _one_and_the_others(self) -> tuple[str, list[str]]:
        one, *others = self.chance.sample(self.cluster.replicas, len(self.cluster.replicas))
        return one, others

    def _leader_with(self, style: Style) -> Program:
        cluster = self.cluster
        while (leader := cluster.leader()).style != style:
            cluster.styles[leader.machine] = style
            if cluster.styles[standby := cluster.standby()] != style:
                cluster.styles[standby] = style
                cluster.kill(standby)
            self.heal(self.kill(leader.machine))
            cluster.await_progress(leader.epoch)
            cluster.await_set(cluster.replicas)
        return leader

    def _await_end(self, writer: Program) -> None:
        self.cluster.until(lambda: writer.process.status is not None, "the old writer to give up")

    def zombie(self) -> None:
        """A writer sleeps through a takeover, and cannot ask etcd. Only fencing stops it."""
        old = self.cluster.leader()
        self.partition(between([old.machine], [ETCD]))
        sleep = self.pause(old.machine)
        self.cluster.await_progress(old.epoch)
        self.heal(sleep)
        self._await_end(old)

    def split(self) -> None:
        """A writer and the follower keep one replica, and the next writer takes the others.

        Nobody fences that replica. Only etcd's refusal keeps the old writer from going on with it.
        """
        old = self._leader_with(Style("native", 1))
        one, others = self._one_and_the_others()
        etcd, _ = self.partition(between([old.machine], [ETCD]),
                                 between([old.machine, FOLLOWER], others)
                                 | between(set(WRITERS) - {old.machine}, [one]))
        if self.cluster.in_sync() != {one}:
            self.cluster.await_progress(old.epoch)
            self.heal(etcd)
            self._await_end(old)

    def stopped_server(self) -> None:
        """The set is one stopped server, which acknowledges and cannot be fenced."""
        cluster = self.cluster
        old = self._leader_with(Style("native", 1))
        one, others = self._one_and_the_others()
        self.partition(between([old.machine], others))
        cluster.until(lambda: cluster.in_sync() == {one} or cluster.leader() is not old,
                      "the set to shrink")
        self.pause(one)
        self.partition(between([old.machine], [ETCD]))
        cluster.dwell(6)

    def blackout(self) -> None:
        """All servers lose power, while they have a commit by request that none has persisted."""
        writer = self._leader_with(Style("request", 2))
        for server in self.cluster.replicas:
            self.pause(server)
        self.cluster.dwell(0.5)
        self.kill(writer.machine)
        for server in self.cluster.replicas:
            self.cut(server)

    def laggard(self) -> None:
        """A replica is away while the log is trimmed past its end. Then etcd goes as it returns."""
        cluster = self.cluster
        one, others = self._one_and_the_others()
        away = self.cut(one)
        cluster.settle(others)
        self.heal(away)
        self.chance.choice([self.kill, self.pause])(ETCD)
        cluster.dwell(2)

    def move(self) -> None:
        """The spare server takes another's place, and the writer dies meanwhile."""
        cluster = self.cluster
        [spare] = set(SERVERS) - set(cluster.replicas)
        cluster.replicas = [*self._one_and_the_others()[1], spare]
        cluster.operate("move", to_the_end=False)
        cluster.counts["moves"] += 1
        self.kill(cluster.leader().machine)

    def mixture(self) -> None:
        """Any faults, at any moments. Some end before the next begins."""
        cluster, chance = self.cluster, self.chance
        for machine in WRITERS:
            cluster.styles[machine] = Style(chance.choice(["native", "request"]),
                                            chance.choice([1, 2, 2]))
        for _ in range(chance.randint(3, 6)):
            writer = chance.choice([cluster.leader().machine] * 3 + [cluster.standby()])
            server = chance.choice(cluster.replicas)
            anybody = chance.choice([writer, writer, server, server, ETCD])
            routes = between([chance.choice([writer, writer, writer, FOLLOWER])],
                             self._some([ETCD, *cluster.replicas]))
            choices: list[Callable[[], object]] = [
                lambda: self.kill(anybody),
                lambda: self.pause(anybody),
                lambda: self.cut(server),
                lambda: self.partition(routes),
                lambda: self.partition({route for route in routes if route[0] == anybody}
                                       or {(server, writer)}),
            ]
            chance.choice(choices)()
            cluster.dwell(chance.choice([0.3, 2, 5]) * chance.random())
            if chance.random() < 0.4:
                self.heal(chance.choice(self._cures))
