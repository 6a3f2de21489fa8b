"""Traces code that a randomizing runtime has copied back to the bodies in its file.

The emulator gives only the bytes around an address. The runtime copies whole functions, keeps their
alignment and changes nothing but the fixups, so a copy's aligned chunks can be looked up.
"""

import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from rewritelab.emu.guest import Surroundings
from rewritelab.isa.elf import ElfFile
from rewritelab.rewriters.report import Function

LINKED_RUNTIME = ".bastion.runtime"
"""The section of the code that bastion's source path links into a program."""
ADDED_CODE = ".rewritelab.text"
"""How the names of the sections with the runtime and the moved code begin."""

_PAGE = 4096
# rewriters/randomization/layout.h has these.
_CHUNK = 16
_SPAN = struct.Struct("<II")
_REGION_TO_FIXUPS = 2 * _SPAN.size
_HIDDEN_ADDRESS = 0xFFFF_FFFF
# The most bytes that a fixup changes on any ISA.
_LINK_SIZE, _HIDDEN_ADDRESS_SIZE = 8, 10
_MOST_TWINS = 16
"""Bytes that occur more often than this say too little to start from."""

_Index = dict[int, dict[int, list[int]]]
"""The addresses of chunks, by the mask of what a copy keeps, and then by that content."""


class Copy(NamedTuple):
    """Some instructions in the region. Addresses are before any load bias."""

    address: int
    own: range
    """The chunks that they lie in; none if their bytes are unknown."""
    first: int
    content: bytes
    """From `first` on. The margins may belong to other functions."""

    def read(self, address: int, size: int) -> bytes:
        return self.content[address - self.first : address - self.first + size]


class _Match(NamedTuple):
    function: Function
    shift: int
    """From the function's body in the file to its copy."""


def image_base(elf: ElfFile) -> int:
    return min(segment.address for segment in elf.segments) // _PAGE * _PAGE


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


class Template:
    """The bodies in a rewritten file, and the region that it reserves for their copies."""

    def __init__(self, elf: ElfFile, functions: Sequence[Function]) -> None:
        self._elf = elf
        self._moved = sorted((f for f in functions if f.moved_size), key=lambda f: f.moved_address)
        self._starts = [function.moved_address for function in self._moved]
        reserved = (s for s in elf.segments if self._moved and not s.flags and not s.file_size)
        self._region = next((range(s.address, s.address + s.size) for s in reserved), range(0))
        self._body = cache(self._read_body)

    def copy_of(self, around: Surroundings, size: int) -> Copy | None:
        """None unless it lies in the region. `around` must name this file."""
        start = self._elf.address_of(around.below.offset)
        if start is None or (address := start + around.distance) not in self._region:
            return None
        first = address - around.lead
        own = range(address - address % _CHUNK, address + size, _CHUNK)
        is_known = own and first <= own[0] and own[-1] + _CHUNK <= first + len(around.content)
        return Copy(address, own if is_known else range(0), first, around.content)

    def original_of(self, copy: Copy) -> int | None:
        """Its address among the file's bodies, if only one place there fits."""
        found = list(self._search(copy, self._index(self._moved)))
        return copy.address - found[0].shift if len(found) == 1 else None

    def identify(self, copies: Sequence[Copy]) -> list[Function | None]:
        """Quicker than `original_of`, and gives up on more of them.

        Rare bytes place their function, and that accounts for the function's other code.
        """
        found: list[_Match | None] = [None] * len(copies)
        order = sorted(range(len(copies)), key=lambda number: copies[number].address)
        for numbers, width in ((order, _CHUNK), (order[::-1], _CHUNK // 2)):
            places = self._places_of([copies[n] for n in numbers if not found[n]], width)
            latest = None
            for number in numbers:
                copy, match = copies[number], found[number]
                if not match and latest and self._fits(copy, latest):
                    match = latest
                found[number] = match or self._anchored(copy, places, width)
                latest = found[number] or latest
        return [match.function if match else None for match in found]

    def may_be_unprotected(self, copy: Copy) -> bool:
        """Whether it could be code of a function that moved, and has a reason."""
        index = self._unprotected
        return bool(index) and (not copy.own or any(self._search(copy, index)))

    def _places_of(self, copies: Sequence[Copy], width: int) -> dict[bytes, list[int]]:
        """Where the bodies have the same aligned bytes as these."""
        places: dict[bytes, list[int]] = {
            copy.read(at, width): [] for copy in copies for at in _pieces(copy, width)
        }
        if places:
            first, last = self._starts[0], self._moved[-1]
            code = self._read(first, last.moved_address + _padded(last.moved_size) - first)
            for at in [at for at in range(0, len(code), width) if code[at : at + width] in places]:
                places[code[at : at + width]].append(first + at)
        return places

    def _anchored(self, copy: Copy, places: dict[bytes, list[int]], width: int) -> _Match | None:
        for at in _pieces(copy, width):
            twins = places[copy.read(at, width)]
            if len(twins) <= _MOST_TWINS and (found := list(self._fitting(copy, at, twins))):
                return found[0] if len(found) == 1 else None
        return None

    def _search(self, copy: Copy, index: _Index) -> Iterator[_Match]:
        for at in copy.own[:1]:
            content = _number(copy.read(at, _CHUNK))
            for mask, places in index.items():
                yield from self._fitting(copy, at, places.get(content & mask, ()))

    def _fitting(self, copy: Copy, at: int, places: Iterable[int]) -> Iterator[_Match]:
        for place in places:
            match = _Match(self._moved[bisect_right(self._starts, place) - 1], at - place)
            if match.shift % _CHUNK == 0 and self._fits(copy, match):
                yield match

    def _fits(self, copy: Copy, match: _Match) -> bool:
        begin = match.function.moved_address + match.shift
        end = begin + match.function.moved_size
        if not (copy.own and begin <= copy.address < end and copy.own[-1] < end):
            return False
        code, kept = self._body(match.function)
        low, high = max(begin, copy.first), min(begin + len(code), copy.first + len(copy.content))
        part = slice(low - begin, high - begin)
        return not (_number(code[part]) ^ _number(copy.read(low, high - low))) & _number(kept[part])

    def _index(self, functions: Iterable[Function]) -> _Index:
        index: _Index = defaultdict(lambda: defaultdict(list))
        for function in functions:
            code, kept = self._body(function)
            for at in range(0, len(code), _CHUNK):
                mask, content = (_number(each[at : at + _CHUNK]) for each in (kept, code))
                index[mask][content & mask].append(function.moved_address + at)
        return index

    @cached_property
    def _unprotected(self) -> _Index:
        return self._index(function for function in self._moved if function.reason)

    def _read_body(self, function: Function) -> tuple[bytes, bytes]:
        """With its padding, and a mask of what a copy keeps."""
        code = self._read(function.moved_address, _padded(function.moved_size))
        kept = bytearray(b"\xff" * len(code))
        offsets, targets = self._fixups
        start, size = function.moved_address - image_base(self._elf), function.moved_size
        for number in range(bisect_left(offsets, start), bisect_left(offsets, start + size)):
            at = offsets[number] - start
            most = _HIDDEN_ADDRESS_SIZE if targets[number] == _HIDDEN_ADDRESS else _LINK_SIZE
            kept[at : min(at + most, size)] = bytes(min(most, size - at))
        return code, bytes(kept)

    @cached_property
    def _fixups(self) -> tuple[Sequence[int], Sequence[int]]:
        """Their offsets and targets. The runtime's record has no symbol, but names the region."""
        base, text = image_base(self._elf), self._elf.section(ADDED_CODE)
        span = (self._region.start - base, self._region.stop - base)
        if text is None or max(span) >> 32:
            return (), ()
        runtime = self._read(text.address, self._starts[0] - text.address)
        at = runtime.find(_SPAN.pack(*span))
        if not 0 <= at <= len(runtime) - _REGION_TO_FIXUPS - _SPAN.size:
            return (), ()
        begin, end = _SPAN.unpack_from(runtime, at + _REGION_TO_FIXUPS)
        table = self._read(base + begin, end - begin)
        words = struct.unpack_from(f"<{len(table) // _SPAN.size * 2}I", table)
        return words[::2], words[1::2]

    def _read(self, address: int, size: int) -> bytes:
        for segment in self._elf.segments:
            if 0 <= address - segment.address < segment.file_size:
                start = segment.offset + address - segment.address
                return self._elf.data[start : start + max(size, 0)]
        return b""


def _padded(size: int) -> int:
    return size + -size % _CHUNK


def _pieces(copy: Copy, width: int) -> range:
    return range(copy.own.start, copy.own.start + len(copy.own) * _CHUNK, width)
