"""The emulator's record of a run's system calls; calls/recorder.h gives the format.

It states facts and judges nothing. Most records are never looked at, so they are parsed on demand.
"""

import os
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
    sender: Site | None = None
    """In a relay: the overwritten system-call instruction from which the thread came, if any."""


class Tally(NamedTuple):
    """All the calls of one name from one place. Unlike the record, the tallies leave none out."""

    calls: int
    """A call that is restarted counts again, and one that never ends counts too."""
    name: str
    program: str
    """The host path of the file that the process last executed; empty if the guest made it."""
    program_name: str
    """The guest's path of that file."""
    site: Site
    memory: str
    """For a site in no host file, the name of its mapping, such as `[vdso]`, if it has one."""
    sender: Site | None
    """As in `Call`; for a site in no host file, the last block that ran in one."""


@dataclass(frozen=True)
class Record:
    text: bytes = field(repr=False)
    modules: tuple[str, ...]
    whole: bool
    """False if the run went on after the record was full."""
    callers: tuple[Site, ...] = ()
    """Of the call that the `Recording` named, the nearest first."""
    tallies: tuple[Tally, ...] = field(default=(), repr=False)
    """In the order of their first calls, if the `Recording` named relays."""

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        """In the order in which they ended."""
        lines = self.text.decode().splitlines()
        return tuple(self._parse(number, line) for number, line in enumerate(lines))

    def _parse(self, number: int, line: str) -> Call:
        thread, name, module, offset, sender_module, sender_offset, *rest = line.split("\t")
        signal, position, blocked, result, *arguments = rest
        site = Site(self.modules[int(module)], int(offset))
        sender = None
        if sender_module:
            sender = Site(self.modules[int(sender_module)], int(sender_offset))
        effects = (int(signal), int(position), result, (*arguments,))
        return Call(number, thread, name, site, *effects, int(blocked), sender)


def quoted(path: str) -> str:
    """As the record writes a path."""
    text = os.fsencode(path).decode("latin-1").encode("unicode_escape").decode()
    return '"' + text.replace('"', '\\"') + '"'
