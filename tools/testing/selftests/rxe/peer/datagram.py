# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The IP and UDP headers around a transport packet, and the ICRC."""

import struct
import zlib
from ipaddress import IPv6Address

ROCE_PORT = 4791
UDP_HEADER = 8
ICRC = 4

_UDP = 17
_FLUSH = b"\x1c"
_DONT_FRAGMENT = 0x4000
_SOURCE_PORT = 0xc123
# Bytes that a router may change. The last three of each are the UDP checksum
# and the BTH's congestion bits.
_VARIANT = {4: (1, 8, 10, 11, 26, 27, 32), 6: (1, 2, 3, 7, 46, 47, 52)}


def version(datagram: bytes) -> int:
    return datagram[0] >> 4


def ip_header_size(datagram: bytes) -> int:
    return 20 if version(datagram) == 4 else 40


def icrc(datagram: bytes, like_stock: bool = False) -> bytes:
    """Of a datagram that does not yet end in one.

    The kernel's own rdma_rxe sums the transport headers of a FLUSH a second time, unmasked.
    """
    masked = bytearray(datagram)
    for offset in _VARIANT[version(datagram)]:
        if offset < len(masked):
            masked[offset] = 0xff
    if version(datagram) == 6:
        masked[0] |= 0x0f
    transport = datagram[ip_header_size(datagram) + UDP_HEADER:]
    if like_stock and transport[:1] == _FLUSH:
        masked += transport
    return zlib.crc32(b"\xff" * 8 + masked).to_bytes(ICRC, "little")


def has_icrc(datagram: bytes, like_stock: bool) -> bool:
    return icrc(datagram[:-ICRC], like_stock) == datagram[-ICRC:]


def _ipv4_header(source: bytes, target: bytes, length: int, ident: int,
                 traffic_class: int) -> bytes:
    header = bytearray(struct.pack(
        ">BBHHHBBH4s4s", 0x45, traffic_class, 20 + length, ident,
        _DONT_FRAGMENT, 64, _UDP, 0, source, target))
    # A ones' complement sum of 16-bit words is a remainder modulo 0xffff.
    checksum = -int.from_bytes(header, "big") % 0xffff
    header[10:12] = checksum.to_bytes(2, "big")
    return bytes(header)


def wrap(transport: bytes, source: IPv6Address, target: IPv6Address,
         ident: int = 0, traffic_class: int = 0, like_stock: bool = False) -> bytes:
    length = UDP_HEADER + len(transport) + ICRC
    if source.ipv4_mapped:
        header = _ipv4_header(source.packed[12:], target.packed[12:], length,
                              ident, traffic_class)
    else:
        header = struct.pack(">IHBB16s16s", 6 << 28 | traffic_class << 20,
                             length, _UDP, 64, source.packed, target.packed)
    datagram = (header + struct.pack(">4H", _SOURCE_PORT, ROCE_PORT, length, 0)
                + transport)
    return datagram + icrc(datagram, like_stock)


def is_roce(datagram: bytes) -> bool:
    protocol = datagram[9 if version(datagram) == 4 else 6]
    port = ip_header_size(datagram) + 2
    return (protocol == _UDP and
            int.from_bytes(datagram[port:port + 2], "big") == ROCE_PORT)


def unwrap(datagram: bytes) -> bytes:
    start = ip_header_size(datagram)
    (length,) = struct.unpack_from(">H", datagram, start + 4)
    if start + length != len(datagram):
        raise ValueError(f"wrong UDP length: {datagram.hex()}")
    if version(datagram) == 4 and datagram[6] << 8 != _DONT_FRAGMENT:
        raise ValueError(f"may be fragmented: {datagram.hex()}")
    if not has_icrc(datagram, like_stock=False) and not has_icrc(datagram, like_stock=True):
        raise ValueError(f"wrong ICRC: {datagram.hex()}")
    return datagram[start + UDP_HEADER:-ICRC]
