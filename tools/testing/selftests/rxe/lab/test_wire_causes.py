# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The causes that lie in the network or in a packet, produced with the scripted peer."""

import re
from dataclasses import replace

from kselftest.shell import run
from kselftest.waiting import wait_until
from lab import causes
from lab.case import HASTY
from lab.causes import CauseCase
from peer import datagram, messages
from peer.case import PATIENT, PeerCase, plug_in, unplug
from peer.packet import NAK_SEQUENCE, Op, Packet
from peer.wire import ADDRESSES, NETDEV
from rig.device import gid_of
from rig.mapping import GIB
from rig.qp import MTU, PERSISTENT, WHOLE_REGION, Status
from rig.system import workers_starved


def setUpModule():
    causes.follow()
    plug_in()


tearDownModule = unplug


class WireCauses(PeerCase, CauseCase):
    """The scripted peer answers, or keeps silent."""

    def setUp(self):
        super().setUp()
        self.region = self.ram()
        self.word = self.region.span(0, 8)

    def times_out(self, text=""):
        self.qp.write(self.word, self.word)
        self.fails(self.qp, Status.RETRY_EXC_ERR)
        self.told(text, qp=self.qp.number, status="RETRY_EXC_ERR")

    def meanwhile(self, command, undo):
        run(*command.split())
        self.addCleanup(run, *undo.split())

    def test_silence(self):
        self.connect(HASTY)
        self.times_out(f"for QP {self.peer.number} at {ADDRESSES[4][1]}")

    def test_no_route(self):
        self.connect(HASTY, ip_version=6)
        route = f"2001:db8:7a9::/64 dev {NETDEV}"
        self.meanwhile(f"ip route del {route}", f"ip route add {route}")
        self.times_out(ADDRESSES[6][1])

    def test_link_down(self):
        self.connect(HASTY)
        self.meanwhile(f"ip link set {NETDEV} carrier off", f"ip link set {NETDEV} carrier on")
        self.times_out()

    def test_no_neighbour(self):
        self.connect(HASTY)
        entry = f"{ADDRESSES[4][1]} dev {NETDEV}"
        address = re.search(r"lladdr \S+", run("ip", "neighbour", "show", *entry.split()))[0]
        self.meanwhile(f"ip neighbour del {entry}", f"ip neighbour replace {entry} {address}")
        self.times_out(ADDRESSES[4][1])

    def test_firewall(self):
        self.connect(HASTY)
        run("nft", "table inet lab { chain out { type filter hook output priority 0; "
            "udp dport 4791 drop; }; }")
        self.addCleanup(run, "nft", "delete table inet lab")
        self.times_out()

    def test_netdev_drops(self):
        self.connect(HASTY)
        self.meanwhile(f"tc qdisc add dev {NETDEV} root pfifo limit 0",
                       f"tc qdisc del dev {NETDEV} root")
        self.times_out()

    def lose_first_packet(self, length):
        self.connect(replace(PATIENT, retries=0))
        self.qp.write(self.region.span(0, length), self.region.span(0, length))
        self.peer.send(messages.ack(0, NAK_SEQUENCE))
        self.fails(self.qp, Status.RETRY_EXC_ERR)

    def test_large_packets_lost(self):
        self.lose_first_packet(MTU + 1)
        self.told("none of 1056 bytes")

    def test_sequence_naks(self):
        self.lose_first_packet(8)
        self.told(f"PSN {PATIENT.psn:#x} is lost")

    def test_bad_response(self):
        self.connect()
        self.qp.read(self.word, self.word)
        self.peer.send(messages.atomic_ack(0, 1))
        self.fails(self.qp, Status.BAD_RESP_ERR)
        self.told("opcode 0x12")

    def hears(self, *packets, text=""):
        self.connect()
        self.peer.send(*packets)
        self.told(text, qp=self.qp.number, peer=ADDRESSES[4][1])

    def test_invalid_request(self):
        self.hears(Packet(Op.WRITE_LAST, 0, payload=b"1234"), text="opcode 0x8 and 4 bytes")

    def test_sequence_gap(self):
        self.hears(messages.ping(0), messages.ping(2),
                   text=f"PSN {PATIENT.psn + 2:#x} came, and {PATIENT.psn + 1:#x} was")

    def test_stale_duplicate(self):
        self.hears(messages.ping(0), messages.fetch_add(0, self.word, 1))

    def test_bad_pkey(self):
        self.hears(replace(messages.ping(0), pkey=0x8001), text="P_Key 0x8001")

    def test_malformed_packet(self):
        self.hears(replace(messages.ping(0), version=1))

    def test_bad_icrc(self):
        self.connect()
        data = self.peer.wrap(self.peer.encode(messages.ping(0)))
        self.wire.send(data[:-1] + bytes([data[-1] ^ 1]))
        self.told(qp=self.qp.number)

    def send_to(self, address, netdev):
        self.connect()
        self.meanwhile(f"ip address add {address}/32 dev {netdev}",
                       f"ip address del {address}/32 dev {netdev}")
        if netdev == NETDEV:
            wait_until(lambda: gid_of(address) in self.target.gids(), "the GID")
        self.wire.send(datagram.wrap(self.peer.encode(messages.ping(0)), self.peer.gid,
                                     gid_of(address)))

    def test_wrong_destination_gid(self):
        self.send_to("198.51.100.251", NETDEV)
        self.told(f"for 198.51.100.251, but the QP's sgid_index chooses {ADDRESSES[4][0]}")

    def test_no_device_at_address(self):
        self.send_to("198.51.100.252", "lo")
        self.told("198.51.100.252 is no GID")

    def test_responder_busy(self):
        region = self.durable(*self.dax.repeated(GIB))
        flush = messages.flush(0, region.span(0, 8), PERSISTENT, WHOLE_REGION)
        self.connect()
        with workers_starved():
            self.peer.send(flush, flush)
        self.told(qp=self.qp.number, outcome="put off")
