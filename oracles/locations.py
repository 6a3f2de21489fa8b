"""Says whose code an instruction is, and where in the original program it stands.

It never guesses: an instruction that cannot be traced back is reported as having no original.
"""

import os
import struct
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

from rewritelab.emu.guest import Death
from rewritelab.emu.program_headers import program_headers
from rewritelab.emu.record import Site
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.oracles.candidate import Candidate
from rewritelab.oracles.copies import ADDED_CODE, LINKED_RUNTIME, Template, image_base
from rewritelab.rewriters import read_manifest
from rewritelab.rewriters.report import Function

_MAP_ENTRY = struct.Struct("<IIHH")
"""rewriters/runtime/module.h has the layout, and the kinds."""
_MAP_ORIGINAL, _MAP_COPY = 0, 1
_PT_GNU_EH_FRAME = 0x6474E550
_SAME_CODE = 16
"""Bytes that must be unchanged for an instruction in another rewriter's file to be original."""


@dataclass(frozen=True)
class Place:
    """All three are None for an instruction that has no original."""

    module: str | None = None
    address: int | None = None
    """As that file gives it, before any load bias. For a caller, the call's last byte."""
    function: str | None = None


@dataclass(frozen=True)
class Location(Place):
    callers: tuple[Place, ...] = ()
    """The nearest first."""


class Locator:
    def __init__(self, original: ElfFile, candidate: Candidate, seen: Iterable[str]) -> None:
        """`seen` are the modules from which the original made system calls."""
        self._original = original
        self._program = os.path.realpath(candidate.program.path)
        files = (candidate.program, *candidate.libraries)
        self._rewritten = {os.path.realpath(elf.path): elf for elf in files}
        self._seen = sorted(set(filter(None, seen)))
        self._real = cache(os.path.realpath)
        self._functions = cache(self._read_functions)
        self._read = cache(_read_module)
        self.is_added = cache(self._is_added)

    def _is_added(self, site: Site) -> bool:
        """Whether it lies in none of the original's code, moved or not."""
        if not site.module:
            return True
        elf = self._rewritten.get(self._real(site.module))
        if elf is None:
            return site.module not in self._seen
        address = elf.address_of(site.offset) or 0
        if linked := elf.section(LINKED_RUNTIME):
            function = self._moved_function(site, address)
            before = _mapped(elf, address)[0] or (function.address if function else address)
            if 0 <= before - linked.address < linked.file_size:
                return True
        if self.is_listed(site):
            added = (part for part in elf.sections if part.name.startswith(ADDED_CODE))
            return (
                any(0 <= address - part.address < part.file_size for part in added)
                and self._moved_function(site, address) is None
                # A stub holds the program's own system call, between calls of the runtime.
                and _mapped(elf, address)[1] != _MAP_COPY
            )
        source = self._source(site)
        return not source or not any(
            s.executable and 0 <= address - s.address < s.size for s in source.segments
        )

    def is_listed(self, site: Site) -> bool:
        """Whether it lies in a file whose manifest says what was moved."""
        return bool(self._functions(self._real(site.module)))

    def locate(self, site: Site, callers: Iterable[Site] = ()) -> Location:
        first, *rest = (place for place, _ in groupby(map(self.place, (site, *callers))))
        return Location(first.module, first.address, first.function, tuple(rest))

    def site_of(self, death: Death) -> Site:
        """In a body's copy, the same instruction in the file, if its bytes tell which that is."""
        around = death.surroundings
        if around and (elf := self._rewritten.get(module := self._real(around.below.module))):
            template = Template(elf, self._functions(module))
            copy = template.copy_of(around, 1)
            address = template.original_of(copy) if copy else None
            for segment in elf.segments:
                if address and 0 <= address - segment.address < segment.file_size:
                    return Site(around.below.module, segment.offset + address - segment.address)
        return Site(death.module, death.offset)

    def place(self, site: Site) -> Place:
        if not site.module:
            return Place()
        elf = self._rewritten.get(self._real(site.module))
        if elf is None:
            is_program = self._real(site.module) == self._real(self._original.path)
            own = self._original if is_program else self._read(site.module)
            return _named(own, own.address_of(site.offset)) if own else Place()
        source, address = self._source(site), elf.address_of(site.offset)
        if address is None:
            return Place()
        if self.is_listed(site):
            before, _ = _mapped(elf, address)
            if before is None and not self.is_added(site):
                function = self._moved_function(site, address)
                before = function.address if function else address
            found = _named(source or elf, before)
            # A library that made no system call has no known source, but keeps its symbols.
            return found if source or before is None else replace(found, module=elf.path.name)
        if self.is_added(site):
            return Place()
        same = source and _code(source, address) == _code(elf, address)
        return _named(source, address) if source and same else Place()

    def _source(self, site: Site) -> ElfFile | None:
        """The original of a rewritten module."""
        if self._real(site.module) == self._program:
            return self._original
        name = Path(site.module).name
        twins = (p for p in self._seen if self._real(Path(p).with_name(name)) == self._real(p))
        return next(map(self._read, twins), None)

    def _read_functions(self, module: str) -> tuple[Function, ...]:
        manifest = read_manifest(elf) if (elf := self._rewritten.get(module)) else None
        return manifest.functions if manifest else ()

    def _moved_function(self, site: Site, address: int) -> Function | None:
        functions = self._functions(self._real(site.module))
        return next((f for f in functions if 0 <= address - f.moved_address < f.moved_size), None)


def _read_module(path: str) -> ElfFile | None:
    with suppress(BadInput):
        return read_elf(Path(path))
    return None


def _named(elf: ElfFile, address: int | None) -> Place:
    if address is None:
        return Place()
    names = []
    with suppress(BadInput):
        names = [s.name for s in elf.symbols if s.is_function and 0 <= address - s.address < s.size]
    plainest = min(names, key=lambda name: (name.startswith("_"), len(name), name), default=None)
    return Place(str(elf.path), address, plainest)


def _code(elf: ElfFile, address: int) -> bytes:
    for segment in elf.segments:
        if 0 <= address - segment.address < segment.file_size:
            start = segment.offset + address - segment.address
            return elf.data[start : start + _SAME_CODE]
    return b""


def _mapped(elf: ElfFile, address: int) -> tuple[int | None, int]:
    """The address before moving and its kind, by the file's map for its signal handlers."""
    tables = elf.section(".rewritelab.tables")
    ends = [header.address for _, header in program_headers(elf, _PT_GNU_EH_FRAME)]
    if tables is None or not ends:
        return None, _MAP_ORIGINAL
    data = elf.contents(tables)[: ends[0] - tables.address]
    base = image_base(elf)

    def entry(index: int) -> tuple[int, ...]:
        return _MAP_ENTRY.unpack_from(data, index * _MAP_ENTRY.size)

    count = len(data) // _MAP_ENTRY.size
    index = bisect_right(range(count), address - base, key=lambda i: entry(i)[0])
    if index == 0:
        return None, _MAP_ORIGINAL
    start, original, _, kind = entry(index - 1)
    if kind == _MAP_ORIGINAL:
        return None, kind
    return original + (address - start if kind == _MAP_COPY else base), kind
