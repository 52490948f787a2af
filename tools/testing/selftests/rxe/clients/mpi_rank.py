# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One of two MPI ranks, which exchange messages of the sizes given and check them."""

import random
import sys

from mpi4py import MPI


def message(rank: int, size: int) -> bytes:
    return random.Random(2 * size + rank).randbytes(size)


def main() -> None:
    world = MPI.COMM_WORLD
    other = 1 - world.rank
    for size in map(int, sys.argv[1:]):
        received = bytearray(size)
        world.Sendrecv(message(world.rank, size), other, recvbuf=received, source=other)
        if received != message(other, size):
            sys.exit(f"rank {world.rank} received {size} wrong bytes")
    if world.allreduce(1) == 2:
        print(f"rank {world.rank} verified")


if __name__ == "__main__":
    main()
