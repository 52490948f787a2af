# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""InfiniBand transport packets. Nothing here comes from the driver."""

import struct
from dataclasses import dataclass, field
from enum import IntEnum

PSN_MODULUS = 1 << 24
DEFAULT_PKEY = 0xffff

ACK = 0x1f
RNR_NAK = 0x20
NAK_SEQUENCE, NAK_INVALID, NAK_ACCESS, NAK_OPERATION = range(0x60, 0x64)

_BECN = 1 << 30
_BTH = struct.Struct(">BBHII")
# In the order in which they follow the BTH.
_HEADERS = {
    "deth": struct.Struct(">II"),       # Q_Key, source QP
    "feth": struct.Struct(">I"),
    "reth": struct.Struct(">QII"),      # address, key, length
    "atomic": struct.Struct(">QIQQ"),   # address, key, swap or add, compare
    "aeth": struct.Struct(">B3s"),      # syndrome, MSN
    "original": struct.Struct(">Q"),
}


class Op(IntEnum):
    SEND_FIRST = 0x00
    SEND_MIDDLE = 0x01
    SEND_LAST = 0x02
    SEND_ONLY = 0x04
    WRITE_FIRST = 0x06
    WRITE_MIDDLE = 0x07
    WRITE_LAST = 0x08
    WRITE_ONLY = 0x0a
    READ = 0x0c
    RESPONSE_FIRST = 0x0d
    RESPONSE_MIDDLE = 0x0e
    RESPONSE_LAST = 0x0f
    RESPONSE_ONLY = 0x10
    ACKNOWLEDGE = 0x11
    ATOMIC_ACKNOWLEDGE = 0x12
    COMPARE_SWAP = 0x13
    FETCH_ADD = 0x14
    FLUSH = 0x1c
    ATOMIC_WRITE = 0x1d
    UD_SEND_ONLY = 0x64
    CNP = 0x81


_LAYOUT = {
    Op.WRITE_FIRST: ["reth"],
    Op.WRITE_ONLY: ["reth"],
    Op.READ: ["reth"],
    Op.RESPONSE_FIRST: ["aeth"],
    Op.RESPONSE_LAST: ["aeth"],
    Op.RESPONSE_ONLY: ["aeth"],
    Op.ACKNOWLEDGE: ["aeth"],
    Op.ATOMIC_ACKNOWLEDGE: ["aeth", "original"],
    Op.COMPARE_SWAP: ["atomic"],
    Op.FETCH_ADD: ["atomic"],
    Op.FLUSH: ["feth", "reth"],
    Op.ATOMIC_WRITE: ["reth"],
    Op.UD_SEND_ONLY: ["deth"],
}


@dataclass(frozen=True)
class Packet:
    """Whichever headers are given are sent, whether or not they belong.

    Equality leaves out what the sender is free to choose.
    """

    opcode: int
    psn: int
    headers: dict[str, tuple[int, ...]] = field(default_factory=dict)
    payload: bytes = b""
    pkey: int = DEFAULT_PKEY
    version: int = 0
    qp: int = field(default=0, compare=False)
    ack_request: bool = field(default=False, compare=False)
    msn: int = field(default=0, compare=False)

    def __repr__(self) -> str:
        headers = "".join(f' {name}({", ".join(map(hex, values))})'
                          for name, values in self.headers.items())
        return (f"<{self.opcode!r} psn {self.psn}{headers} pkey {self.pkey:#x}"
                f" {len(self.payload)} bytes {self.payload[:8].hex()}>")

    @property
    def syndrome(self) -> int | None:
        return self.headers["aeth"][0] if "aeth" in self.headers else None

    def encode(self) -> bytes:
        pad = -len(self.payload) % 4
        data = _BTH.pack(self.opcode, pad << 4 | self.version, self.pkey,
                         _BECN * (self.opcode == Op.CNP) | self.qp,
                         self.ack_request << 31 | self.psn)
        for name, layout in _HEADERS.items():
            if name in self.headers:
                msn = [self.msn.to_bytes(3, "big")] if name == "aeth" else []
                data += layout.pack(*self.headers[name], *msn)
        return data + self.payload + bytes(pad)


def decode(data: bytes) -> Packet:
    """Refuse whatever a correct sender could not have produced."""
    opcode, flags, pkey, qp, psn = _BTH.unpack_from(data)
    pad = flags >> 4 & 3
    qp ^= _BECN * (opcode == Op.CNP)
    if qp >> 24 or psn >> 24 & 0x7f:
        raise ValueError(f"reserved BTH bits are set: {data[:12].hex()}")
    if len(data) % 4 or any(data[len(data) - pad:]):
        raise ValueError(f"bad padding: {data.hex()}")
    headers = {}
    msn = 0
    offset = _BTH.size
    for name in _LAYOUT.get(Op(opcode), []):
        values = _HEADERS[name].unpack_from(data, offset)
        offset += _HEADERS[name].size
        if name == "aeth":
            values, msn = values[:1], int.from_bytes(values[1], "big")
        headers[name] = values
    return Packet(Op(opcode), psn % PSN_MODULUS, headers,
                  data[offset:len(data) - pad], pkey, flags & 0xf, qp,
                  bool(psn >> 31), msn)
