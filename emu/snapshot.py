"""The emulator's pictures of a guest's memory; calls/snapshots.h says when it takes them."""

from typing import NamedTuple

from rewritelab.emu.record import Site


class Mapping(NamedTuple):
    start: int
    end: int
    executable: bool
    origin: Site
    """Of `start`."""


class Piece(NamedTuple):
    address: int
    data: bytes


class Picture(NamedTuple):
    """Both are empty if it was never taken."""

    mappings: tuple[Mapping, ...]
    """All that can be accessed."""
    pieces: tuple[Piece, ...]

    def mapping_at(self, address: int) -> Mapping | None:
        return next((each for each in self.mappings if each.start <= address < each.end), None)

    def read(self, address: int, size: int) -> bytes:
        """Fewer where a piece ends."""
        for start, data in self.pieces:
            if 0 <= address - start < len(data):
                return data[address - start : address - start + size]
        return b""


class Input(NamedTuple):
    """One read of stdin into the stack."""

    address: int
    before: bytes
    after: bytes


class Snapshots(NamedTuple):
    stack: Picture
    """Right after the last of the `inputs`."""
    inputs: tuple[Input, ...]
    code_before: Picture
    code_after: Picture
    """At the first read of stdin that found other code than the very first did."""
