# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The packets of each request and response."""

from peer.packet import ACK, Op, Packet
from rig.device import Span
from rig.qp import GLOBAL, MTU, RANGE


def _reth(span: Span) -> tuple[int, ...]:
    return span.address, span.rkey, span.length


def _segments(data: bytes, first: Op, only: Op) -> list[tuple[Op, bytes]]:
    if len(data) <= MTU:
        return [(only, data)]
    parts = [data[i:i + MTU] for i in range(0, len(data), MTU)]
    opcodes = [first] + [Op(first + 1)] * (len(parts) - 2) + [Op(first + 2)]
    return list(zip(opcodes, parts))


def send(psn: int, data: bytes) -> list[Packet]:
    parts = _segments(data, Op.SEND_FIRST, Op.SEND_ONLY)
    return [Packet(opcode, psn + i, {}, part, ack_request=i == len(parts) - 1)
            for i, (opcode, part) in enumerate(parts)]


def write(psn: int, span: Span, data: bytes) -> list[Packet]:
    parts = _segments(data, Op.WRITE_FIRST, Op.WRITE_ONLY)
    return [Packet(opcode, psn + i, {} if i else {"reth": _reth(span)}, part,
                   ack_request=i == len(parts) - 1)
            for i, (opcode, part) in enumerate(parts)]


def ping(psn: int) -> Packet:
    """An empty WRITE: it needs no key, and draws an ACK."""
    return write(psn, Span(0, 0, 0), b"")[0]


def read(psn: int, span: Span) -> Packet:
    return Packet(Op.READ, psn, {"reth": _reth(span)}, ack_request=True)


def fetch_add(psn: int, span: Span, addend: int) -> Packet:
    return Packet(Op.FETCH_ADD, psn,
                  {"atomic": (span.address, span.rkey, addend, 0)},
                  ack_request=True)


def compare_swap(psn: int, span: Span, compare: int, swap: int) -> Packet:
    return Packet(Op.COMPARE_SWAP, psn,
                  {"atomic": (span.address, span.rkey, swap, compare)},
                  ack_request=True)


def flush(psn: int, span: Span, placement: int = GLOBAL,
          level: int = RANGE) -> Packet:
    return Packet(Op.FLUSH, psn,
                  {"feth": (level << 4 | placement,), "reth": _reth(span)},
                  ack_request=True)


def atomic_write(psn: int, span: Span, data: bytes) -> Packet:
    return Packet(Op.ATOMIC_WRITE, psn, {"reth": _reth(span)}, data,
                  ack_request=True)


def ack(psn: int, syndrome: int = ACK) -> Packet:
    return Packet(Op.ACKNOWLEDGE, psn, {"aeth": (syndrome,)})


def atomic_ack(psn: int, original: int) -> Packet:
    return Packet(Op.ATOMIC_ACKNOWLEDGE, psn,
                  {"aeth": (ACK,), "original": (original,)})


def read_response(psn: int, data: bytes) -> list[Packet]:
    parts = _segments(data, Op.RESPONSE_FIRST, Op.RESPONSE_ONLY)
    return [Packet(opcode, psn + i,
                   {} if opcode == Op.RESPONSE_MIDDLE else {"aeth": (ACK,)},
                   part)
            for i, (opcode, part) in enumerate(parts)]


def done(psn: int) -> Packet:
    """The response to a FLUSH or an ATOMIC WRITE."""
    return read_response(psn, b"")[0]
