#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""asyncio_writes.py SERVER: durable writes from many tasks, over one connection."""

import asyncio
import sys

import rflush

BLOCK = 4096


class Tickets:
    """Makes the tickets of a connection awaitable."""

    def __init__(self, connection: rflush.Connection) -> None:
        self.connection = connection
        self.waiting: dict[rflush.Ticket, asyncio.Future[None]] = {}

    async def wait(self, ticket: rflush.Ticket) -> None:
        loop, fd = asyncio.get_running_loop(), self.connection.fileno()
        if not self.waiting:
            loop.add_reader(fd, self.progress)
        self.waiting[ticket] = future = loop.create_future()
        try:
            self.progress()
            await future
        finally:
            del self.waiting[ticket]
            if not self.waiting:
                loop.remove_reader(fd)

    def progress(self) -> None:
        failure = None
        try:
            self.connection.progress()
        except rflush.Error as problem:
            failure = problem
        for ticket, future in self.waiting.items():
            if future.done():
                continue
            if self.connection.done(ticket):
                future.set_result(None)
            elif failure:
                future.set_exception(failure)


async def main(address: str) -> None:
    with await asyncio.to_thread(rflush.Connection, address) as server:
        tickets = Tickets(server)

        async def store(number: int) -> None:
            block = bytes([number]) * BLOCK
            await tickets.wait(server.post_durable_write(number * BLOCK, block))
            print(f"block {number} is durable")

        async with asyncio.timeout(30):
            await asyncio.gather(*map(store, range(16)))


asyncio.run(main(sys.argv[1]))
