# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A region and its responders in another process, which may stall or be charged by itself."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection

from rig.device import Access, Device, Region, Span
from rig.mapping import Mapping, Piece
from rig.qp import Qp, Settings


class Owner:
    """Each requester gets a responder. They share the regions, each over the whole piece."""

    def __init__(self, device: Device, requesters: Sequence[Qp], piece: Piece, settings: Settings,
                 regions: int = 1, prepare: Callable[[], object] = tuple) -> None:
        theirs, ours = requesters[0].device.ipv4_gid(), device.ipv4_gid()

        def serve(pipe: Connection) -> None:
            prepare()
            mapping = Mapping([piece])
            own = Device(device.name)
            registered = [Region(own, mapping, Access.VOLATILE | Access.ON_DEMAND)
                          for _ in range(regions)]
            responders = [Qp(own, 1) for _ in requesters]
            for responder, requester in zip(responders, requesters):
                responder.connect(ours, theirs, requester.number, settings)
            pipe.send(([region.whole for region in registered], [qp.number for qp in responders]))
            while pipe.recv():
                mapping.unmap()
                pipe.send(True)
            os._exit(0)

        self._pipe, other = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=serve, args=[other])
        self._process.start()
        other.close()
        self.spans: list[Span]
        self.spans, numbers = self._pipe.recv()
        for requester, number in zip(requesters, numbers):
            requester.connect(theirs, ours, number, settings)

    def unmap(self) -> None:
        self._pipe.send(True)
        self._pipe.recv()

    def close(self) -> None:
        self._process.kill()
        self._process.join()
