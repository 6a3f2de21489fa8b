"""The emulator's record of a run's system calls; calls/recorder.h gives the format.

It states facts and judges nothing. Most records are never looked at, so they are parsed on demand.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple


class Site(NamedTuple):
    """Where an instruction lies."""

    module: str
    """The host path of the mapped file; empty for any other memory."""
    offset: int
    """In that file; the address itself for any other memory."""


class Call(NamedTuple):
    number: int
    """Its place in the record, from 0."""
    thread: str
    """The lineage: `1.2` is the second thread or process that the first thread made."""
    name: str
    site: Site
    cut_short_by: int
    """The signal whose handler ended it, or 0."""
    position: int
    """Where a regular file stood after the call wrote to it."""
    result: str
    arguments: tuple[str, ...]
    """Like the result, fields as calls/recorded_values.h describes them."""
    blocked: int = 0
    """The thread's signal mask when the call began."""


@dataclass(frozen=True)
class Record:
    text: bytes = field(repr=False)
    modules: tuple[str, ...]
    whole: bool
    """False if the run went on after the record was full."""
    callers: tuple[Site, ...] = ()
    """Of the call that the `Recording` named, the nearest first."""

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        """In the order in which they ended."""
        lines = self.text.decode().splitlines()
        return tuple(self._parse(number, line) for number, line in enumerate(lines))

    def _parse(self, number: int, line: str) -> Call:
        thread, name, module, offset, signal, position, blocked, result, *rest = line.split("\t")
        site = Site(self.modules[int(module)], int(offset))
        return Call(
            number, thread, name, site, int(signal), int(position), result, (*rest,), int(blocked)
        )
