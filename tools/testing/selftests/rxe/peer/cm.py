# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Just enough of the connection manager's protocol to ask for a connection, truthfully or not."""

import itertools
import struct
from dataclasses import dataclass
from ipaddress import IPv6Address

from peer import datagram
from peer.packet import Op, Packet, decode
from peer.wire import ADDRESSES, Wire
from rig.device import gid_of

DEVICE_GID, PEER_GID = (gid_of(address) for address in ADDRESSES[4][:2])

_REQ, _REJ, _REP = 0x10, 0x12, 0x13
_PRIVATE_DATA_AT = {_REJ: 84, _REP: 36}
_MAD_HEADER = struct.Struct(">4B4xQH6x")
_QKEY = 0x80010000
_TCP_SERVICE = 0x0106 << 16
_numbers = itertools.count(0x100)


@dataclass
class Answer:
    accepted: bool
    private_data: bytes


def send_request(wire: Wire, port: int, private_data: bytes,
                 claimed: IPv6Address = PEER_GID) -> int:
    """`claimed` is the source in rdma_cm's own header. Returns the request's number."""
    number = next(_numbers)
    request = struct.pack(
        ">I4xQQ8xIIIIHBBHH16s16s4xBBBB44x", number, _TCP_SERVICE | port, 0x7a9,
        number << 8, 1, 20 << 3, 20 << 3 | 7, 0xffff, 3 << 4 | 7, 15 << 4, 0xffff, 0xffff,
        PEER_GID.packed, DEVICE_GID.packed, 0, 64, 0, 14 << 3)
    header = struct.pack(">BBH12x4s12x4s", 0, 4 << 4, 4711, claimed.packed[12:],
                         DEVICE_GID.packed[12:])
    mad = _MAD_HEADER.pack(1, 7, 2, 3, number, _REQ) + request + header + private_data
    packet = Packet(Op.UD_SEND_ONLY, 0, {"deth": (_QKEY, 1)}, mad.ljust(256, b"\0"), qp=1)
    wire.send(datagram.wrap(packet.encode(), PEER_GID, DEVICE_GID))
    return number


def ask(wire: Wire, port: int, private_data: bytes, claimed: IPv6Address = PEER_GID) -> Answer:
    number = send_request(wire, port, private_data, claimed)
    while received := wire.receive(60):
        mad = decode(datagram.unwrap(received)).payload
        kind, body = _MAD_HEADER.unpack_from(mad)[-1], mad[_MAD_HEADER.size:]
        if kind in _PRIVATE_DATA_AT and int.from_bytes(body[4:8], "big") == number:
            return Answer(kind == _REP, body[_PRIVATE_DATA_AT[kind]:])
    raise AssertionError("the connection request got no answer")
