# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""offload.py NETDEV: ethtool -K NETDEV tx-udp-segmentation on, for a root without ethtool.

A netdev that lacks the feature stays as it is.
"""

import array
import fcntl
import socket
import struct
import sys

SIOCETHTOOL, GET_STRINGS, SET_FEATURES = 0x8946, 0x1B, 0x3B
FEATURE_NAMES, NAME_SIZE, MAX_FEATURES = 4, 32, 1024


def ethtool(netdev: str, command: bytes) -> bytes:
    buffer = array.array("B", command)
    with socket.socket(type=socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, SIOCETHTOOL,
                    struct.pack("16sP16x", netdev.encode(), buffer.buffer_info()[0]))
    return buffer.tobytes()


def turn_on(netdev: str, feature: bytes) -> None:
    answer = ethtool(netdev, struct.pack(f"III{MAX_FEATURES * NAME_SIZE}x",
                                         GET_STRINGS, FEATURE_NAMES, 0))
    count = struct.unpack_from("III", answer)[2]
    names = [name.rstrip(b"\0") for name in struct.unpack_from(f"{NAME_SIZE}s" * count, answer, 12)]
    wanted = 1 << names.index(feature)
    blocks = [wanted >> first & 0xFFFFFFFF for first in range(0, count, 32)]
    # Each block has the bits to change, and then their new values.
    ethtool(netdev, struct.pack("II", SET_FEATURES, len(blocks))
            + b"".join(struct.pack("II", block, block) for block in blocks))


if __name__ == "__main__":
    turn_on(sys.argv[1], b"tx-udp-segmentation")
