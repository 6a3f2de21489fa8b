"""Adds the section that tells the checks which code must have made a binding.

Only the linked program has the addresses, so the section is appended to the finished file.
"""

import struct
from collections import Counter
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from rewritelab.rewriters.bastion.embedding import BINDINGS_SECTION
from rewritelab.rewriters.bastion.source.instrumenting import SITE_BEGIN, SITE_END
from rewritelab.rewriters.bastion.source.printing import COPY_SUFFIX

_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_STRETCH = struct.Struct("<QQB7s")
_TABLE_OFFSET, _TABLE_COUNT = 0x28, 0x3C
_PROGRAM_BITS, _SYMBOL_TABLE, _FUNCTION = 1, 2, 2
_PROGRAM, _WRAPPER, _SITE = range(3)


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    information: int
    alignment: int
    entry_size: int


class _Symbol(NamedTuple):
    name: str
    address: int
    size: int
    is_function: bool
    is_global: bool


def with_bindings(program: bytes, functions: AbstractSet[str], wrappers: AbstractSet[str]) -> bytes:
    """`functions` are the program's own, and `wrappers` the library's that need a binding."""
    (start,) = struct.unpack_from("<Q", program, _TABLE_OFFSET)
    count, names_index = struct.unpack_from("<HH", program, _TABLE_COUNT)
    table = program[start : start + count * _SECTION.size]
    sections = [_Section(*row) for row in _SECTION.iter_unpack(table)]
    bindings = _stretches(_symbols(program, sections), functions, wrappers)

    data = bytearray(program)

    def append(part: bytes) -> int:
        data.extend(bytes(-len(data) % 8))
        data.extend(part)
        return len(data) - len(part)

    old = sections[names_index]
    names = _contents(program, old) + BINDINGS_SECTION.encode() + b"\0"
    sections[names_index] = old._replace(offset=append(names), size=len(names))
    sections.append(
        _Section(old.size, _PROGRAM_BITS, 0, 0, append(bindings), len(bindings), 0, 0, 8, 0)
    )
    start = append(b"".join(_SECTION.pack(*section) for section in sections))
    struct.pack_into("<Q", data, _TABLE_OFFSET, start)
    struct.pack_into("<H", data, _TABLE_COUNT, len(sections))
    return bytes(data)


def _contents(program: bytes, section: _Section) -> bytes:
    return program[section.offset : section.offset + section.size]


def _symbols(program: bytes, sections: list[_Section]) -> list[_Symbol]:
    """Labels too, which `ElfFile.symbols` leaves out."""
    found = []
    for table in (section for section in sections if section.kind == _SYMBOL_TABLE):
        names = _contents(program, sections[table.link])
        for name, kind, _, index, address, size in _SYMBOL.iter_unpack(_contents(program, table)):
            text = names[name : names.index(b"\0", name)].decode(errors="replace")
            if index:
                found.append(_Symbol(text, address, size, kind & 15 == _FUNCTION, kind >> 4 != 0))
    return found


def _stretches(
    symbols: list[_Symbol], functions: AbstractSet[str], wrappers: AbstractSet[str]
) -> bytes:
    rows: set[tuple[int, int, int, bytes]] = set()
    uses = Counter(symbol.name for symbol in symbols)
    ends = sorted(symbol.address for symbol in symbols if symbol.name.startswith(SITE_END))
    for name, address, size, is_function, is_global in symbols:
        if name.startswith(SITE_BEGIN):
            widths = bytes(map(int, name.removeprefix(SITE_BEGIN).partition("_")[0]))
            rows.add((address, next(end for end in ends if end > address), _SITE, widths))
        elif is_function and name.partition(COPY_SUFFIX)[0] in functions:
            # One of several static functions of that name may be the library's.
            if is_global or uses[name] == 1:
                rows.add((address, address + size, _PROGRAM, b""))
        elif is_function and is_global and name in wrappers:
            rows.add((address, address + size, _WRAPPER, b""))
    return b"".join(_STRETCH.pack(*row) for row in sorted(rows, key=lambda row: (-row[2], row)))
