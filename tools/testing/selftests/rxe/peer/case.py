# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Tests whose device under test faces the scripted peer."""

from functools import cached_property

from kselftest import machine
from peer import messages
from peer.packet import ACK, Op, Packet
from peer.endpoint import Peer
from peer.wire import DEVICE, Wire
from rig.case import Case
from rig.device import Device
from rig.qp import Qp, Settings

# No time-out: the device repeats nothing unless a test wants it to.
PATIENT = Settings(timeout=0)

_wires: list[Wire] = []


def plug_in() -> None:
    """A module's set-up: its tests share one wire."""
    machine.need_scratch()
    _wires.append(Wire())


def unplug() -> None:
    _wires.pop().close()


class PeerCase(Case):
    peer: Peer
    qp: Qp

    @property
    def wire(self) -> Wire:
        return _wires[-1]

    @cached_property
    def target(self) -> Device:
        self.wire.drain()
        return self.own(Device(DEVICE))

    def connect(self, settings: Settings = PATIENT, ip_version: int = 4,
                depth: int = 64) -> None:
        """Give the test a fresh self.qp, facing a fresh self.peer."""
        self.qp = self.own(Qp(self.target, depth))
        self.peer = Peer(self.wire, self.random.randrange(2, 0xffffff),
                         self.qp.number, settings.psn, ip_version)
        self.qp.connect(self.peer.device_gid, self.peer.gid, self.peer.number,
                        settings)

    def expect(self, *packets: Packet) -> list[Packet]:
        """Exactly these, but for ACKs that the next of them implies."""
        found = []
        for wanted in packets:
            packet = self.peer.receive()
            while (packet.opcode == Op.ACKNOWLEDGE and packet.syndrome == ACK
                   and packet.psn < wanted.psn):
                packet = self.peer.receive()
            self.assertEqual(packet, wanted)
            found.append(packet)
        return found

    def expect_silence(self) -> None:
        self.assertIsNone(self.peer.listen())

    def expect_next_psn(self, psn: int) -> None:
        """The responder is alive, owes nothing, and waits for this PSN."""
        self.peer.send(messages.ping(psn))
        self.assertEqual(self.peer.receive(), messages.ack(psn))
