# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The far end of one QP, with PSNs counted from the connection's first."""

from collections.abc import Iterable
from dataclasses import replace

from kselftest import machine
from kselftest.waiting import DEADLINE
from peer import datagram
from peer.packet import PSN_MODULUS, Op, Packet, decode
from peer.wire import ADDRESSES, Wire
from rig.device import gid_of

# Listening for too short a time can miss a fault, but never invents one.
QUIET = 0.05


class Peer:
    def __init__(self, wire: Wire, number: int, device_qp: int,
                 first_psn: int = 0, ip_version: int = 4) -> None:
        self.wire = wire
        self.number = number
        self.device_qp = device_qp
        self.first_psn = first_psn
        self.device_gid, self.gid = map(gid_of, ADDRESSES[ip_version][:2])
        self.like_stock = machine.driver() == machine.STOCK
        # The forms of ICRC that it takes in a FLUSH: True is stock's. It drops the others.
        self.flush_forms = {True}
        self.traffic_class = 0
        self.heard: list[bytes] = []

    def encode(self, packet: Packet) -> bytes:
        return replace(packet, qp=self.device_qp, psn=(
            self.first_psn + packet.psn) % PSN_MODULUS).encode()

    def wrap(self, transport: bytes) -> bytes:
        return datagram.wrap(transport, self.gid, self.device_gid,
                             traffic_class=self.traffic_class, like_stock=self.like_stock)

    def send(self, *packets: Packet) -> None:
        self.send_raw(self.encode(packet) for packet in packets)

    def send_raw(self, transports: Iterable[bytes]) -> None:
        for data in [self.wrap(transport) for transport in transports]:
            self.wire.send(data)

    def listen(self, timeout: float = QUIET) -> Packet | None:
        while data := self.wire.receive(timeout):
            packet = decode(datagram.unwrap(data))
            # Anything else is a late word from an earlier connection.
            if packet.qp == self.number and any(datagram.has_icrc(data, form)
                                                for form in self.flush_forms):
                self.heard.append(data)
                if packet.opcode == Op.CNP:
                    return packet
                half = PSN_MODULUS // 2
                return replace(packet, psn=(
                    packet.psn - self.first_psn + half) % PSN_MODULUS - half)
        return None

    def receive(self) -> Packet:
        packet = self.listen(DEADLINE)
        if packet is None:
            raise TimeoutError("the device sent nothing")
        return packet
