# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Generic netlink, for a subsystem whose own tools Debian lacks."""

import os
import socket
import struct

NETLINK_GENERIC = 16
CONTROLLER, GET_FAMILY, FAMILY_ID, FAMILY_NAME = 16, 3, 1, 2
REQUEST, ACKNOWLEDGE, ERROR = 1, 4, 2
HEADERS = struct.Struct("IHHIIBBH")


def _attribute(kind: int, text: str) -> bytes:
    value = f"{text}\0".encode()
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _exchange(family: int, command: int, attributes: dict[int, str], flags: int) -> bytes:
    body = b"".join(_attribute(kind, text) for kind, text in attributes.items())
    headers = HEADERS.pack(HEADERS.size + len(body), family, flags, 0, 0, command, 1, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as kernel:
        kernel.send(headers + body)
        reply = kernel.recv(65536)
    kind, error = struct.unpack_from("4xH10xi", reply)
    if kind == ERROR and error:
        raise OSError(-error, os.strerror(-error))
    return reply[HEADERS.size:]


def _family_number(name: str) -> int:
    attributes = _exchange(CONTROLLER, GET_FAMILY, {FAMILY_NAME: name}, REQUEST)
    while True:
        size, kind, value = struct.unpack_from("HHH", attributes)
        if kind == FAMILY_ID:
            return int(value)
        attributes = attributes[size + -size % 4:]


def request(family: str, command: int, attributes: dict[int, str]) -> None:
    _exchange(_family_number(family), command, attributes, REQUEST | ACKNOWLEDGE)
