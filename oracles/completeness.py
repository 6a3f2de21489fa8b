"""Did every system call go through the hook?

The emulator tallies each call by the instruction that made it. Nothing that the hook says of
itself is believed: a call is hooked if the hook's own instruction made it, and only then.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rewritelab.emu.record import Site, Tally
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.oracles.hook import Hook, Part
from rewritelab.oracles.locations import Locator, Place

_VDSO = "[vdso]"


@dataclass(frozen=True)
class Bypass:
    call: str
    count: int
    module: str | None
    """A file, or the name of a mapping such as `[vdso]`; None for anonymous memory."""
    address: int
    """As the file gives it; in other memory, the address at run time."""
    function: str | None = None

    def __str__(self) -> str:
        where = f"{self.address:#x} in {self.module or 'anonymous memory'}"
        return f"{self.call} at {f'{self.function} ({where})' if self.function else where}"


@dataclass(frozen=True)
class Unhooked:
    """A file without the hook that the program executed."""

    program: str
    count: int


@dataclass(frozen=True)
class Completeness:
    """The counts are of calls, and None where the engine cannot tell."""

    checked: bool = False
    hooked: int | None = None
    own: int | None = None
    """Those of the runtime, its plugin, aslr's launcher, and the vDSO when they call it."""
    bypassed: int | None = None
    bypasses: tuple[Bypass, ...] = ()
    """In the order of their first calls."""
    unhooked: tuple[Unhooked, ...] = ()


def check_completeness(tallies: Sequence[Tally], locator: Locator) -> Completeness:
    hook_of = cache(_read_hook)

    def part_at(site: Site | None) -> Part | None:
        """mvx's followers run the hook of a file that they map and never execute."""
        hook = hook_of(site.module) if site else None
        return hook.part_at(site) if hook and site else None

    hooked = own = 0
    unhooked: Counter[str] = Counter()
    missed: Counter[tuple[str, Site, str]] = Counter()
    for tally in tallies:
        hook = hook_of(tally.program)
        if hook is None:
            unhooked[tally.program_name] += tally.calls
        elif (part := part_at(tally.site)) is Part.PERFORMER:
            hooked += tally.calls
        elif part or (tally.memory == _VDSO and part_at(tally.sender)):
            own += tally.calls
        elif hook.has_followers and part_at(tally.sender) is Part.PLUGIN:
            own += tally.calls  # a copy of the plugin's code maps that file
        else:
            missed[tally.name, tally.site, tally.memory] += tally.calls
    bypasses = (_bypass(*key, count, locator) for key, count in missed.items())
    programs = (Unhooked(*each) for each in unhooked.items())
    return Completeness(True, hooked, own, missed.total(), (*bypasses,), (*programs,))


def _read_hook(program: str) -> Hook | None:
    with suppress(BadInput):
        return Hook.of(read_elf(Path(program))) if program else None
    return None


def _bypass(name: str, site: Site, memory: str, count: int, locator: Locator) -> Bypass:
    place = locator.place(site)
    if place == Place() and site.module:
        with suppress(BadInput):
            place = Place(site.module, read_elf(Path(site.module)).address_of(site.offset))
    address = site.offset if place.address is None else place.address
    return Bypass(
        name, count, place.module or site.module or memory or None, address, place.function
    )
