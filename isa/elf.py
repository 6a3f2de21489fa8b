"""ELF files for Python. The parsing and all its checks are in elf.cc."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rewritelab.isa import ISAS, Isa, _elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import read_file


class Segment(NamedTuple):
    address: int
    size: int
    offset: int
    file_size: int
    flags: int

    @property
    def executable(self) -> bool:
        return bool(self.flags & 1)

    @property
    def writable(self) -> bool:
        return bool(self.flags & 2)


class Section(NamedTuple):
    name: str
    address: int
    offset: int
    file_size: int


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    is_function: bool


@dataclass(frozen=True)
class ElfFile:
    """A checked ELF file. Addresses are as the file gives them, before any load bias."""

    path: Path
    data: bytes = field(repr=False)
    isa: Isa
    position_independent: bool
    entry: int
    interpreter: str | None
    needed: tuple[str, ...]
    segments: tuple[Segment, ...]
    sections: tuple[Section, ...]
    rpath: str | None = None
    runpath: str | None = None

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """The functions and objects that the file defines."""
        try:
            return tuple(Symbol(*symbol) for symbol in _elf.symbols(self.data))
        except BadInput as error:
            raise BadInput(f"{self.path}: {error}") from None

    def contents(self, part: Segment | Section) -> bytes:
        return self.data[part.offset : part.offset + part.file_size]

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def address_of(self, offset: int) -> int | None:
        """Where the byte at a file offset is loaded."""
        for segment in self.segments:
            if 0 <= offset - segment.offset < segment.file_size:
                return segment.address + offset - segment.offset
        return None

    def symbol_at(self, address: int) -> Symbol | None:
        return next((s for s in self.symbols if 0 <= address - s.address < s.size), None)


def read_elf(path: Path) -> ElfFile:
    return parse_elf(read_file(path), path)


def parse_elf(data: bytes, path: Path) -> ElfFile:
    try:
        machine, pie, entry, interpreter, needed, segments, sections, *paths = _elf.describe(data)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    isa = next((isa for isa in ISAS if isa.elf_machine == machine), None)
    if isa is None:
        names = ", ".join(isa.name for isa in ISAS)
        raise BadInput(f"{path}: built for an unknown ISA (ELF machine {machine}); use {names}")
    return ElfFile(
        path,
        data,
        isa,
        pie,
        entry,
        interpreter or None,
        tuple(needed),
        tuple(Segment(*segment) for segment in segments),
        tuple(Section(*section) for section in sections),
        *(path or None for path in paths),
    )
