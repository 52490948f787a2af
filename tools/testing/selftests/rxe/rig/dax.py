# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Device DAX, as sysfs describes it."""

from pathlib import Path

from rig.mapping import DAX_ALIGNMENT, Piece


class Dax:
    def __init__(self, path: str) -> None:
        self.path = path
        self.name = Path(path).name
        self.sysfs = Path("/sys/bus/dax/devices", self.name)
        self.size = int((self.sysfs / "size").read_text())

    @property
    def physical_address(self) -> int:
        return int((self.sysfs / "resource").read_text(), 16)

    def chunk(self, index: int = 0) -> Piece:
        """One of the smallest pieces that the device will map."""
        return Piece(DAX_ALIGNMENT, self.path, index * DAX_ALIGNMENT)

    def repeated(self, size: int) -> list[Piece]:
        """More than size bytes, however small the device is.

        The device's first chunk appears once, at the very end, so an offset
        that is cut to 32 bits can never reach it.
        """
        rest = Piece(self.size - DAX_ALIGNMENT, self.path, DAX_ALIGNMENT)
        return [rest] * -(-size // rest.size) + [self.chunk()]
