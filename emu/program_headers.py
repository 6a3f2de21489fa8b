"""What a program's headers tell its loader, beyond the segments that `ElfFile` gives."""

import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from rewritelab.isa.elf import ElfFile

PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3

_TABLE = struct.Struct("<32xQ14xHH")
_HEADER = struct.Struct("<IIQQQQQQ")
_TAG = struct.Struct("<QQ")
_DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 5, 15, 29
_FROM_ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(?:/+(.*))?", re.DOTALL)


class ProgramHeader(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    size: int
    alignment: int

    def store(self, data: bytearray, position: int) -> None:
        _HEADER.pack_into(data, position, *self)


def program_headers(elf: ElfFile, kind: int) -> Iterator[tuple[int, ProgramHeader]]:
    """Each with its position in the file."""
    table, size, count = _TABLE.unpack_from(elf.data)
    for index in range(count):
        header = ProgramHeader(*_HEADER.unpack_from(elf.data, table + index * size))
        if header.kind == kind:
            yield table + index * size, header


def origin_folders(elf: ElfFile) -> tuple[str, ...]:
    """The entries of its RUNPATH or RPATH that begin at its own folder, relative to that."""
    tags = dict(_dynamic_tags(elf))
    start = tags.get(_DT_RUNPATH, tags.get(_DT_RPATH))
    if start is None:
        return ()
    address = tags.get(_DT_STRTAB, 0) + start
    for segment in elf.segments:
        if 0 <= address - segment.address < segment.file_size:
            offset = segment.offset + address - segment.address
            entries = os.fsdecode(elf.data[offset : elf.data.find(b"\0", offset)]).split(":")
            matches = filter(None, map(_FROM_ORIGIN.fullmatch, entries))
            return tuple(os.path.normpath(match[1] or ".") for match in matches)
    return ()


def _dynamic_tags(elf: ElfFile) -> Iterator[tuple[int, int]]:
    for _, header in program_headers(elf, PT_DYNAMIC):
        data = elf.data[header.offset : header.offset + header.file_size]
        for tag, value in _TAG.iter_unpack(data[: len(data) - len(data) % _TAG.size]):
            if tag == 0:
                return
            yield tag, value
