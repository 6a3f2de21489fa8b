"""Copies of a program that run the same code at other heap and library addresses.

A sound rewrite moves both, so a program that shows them must not be held against it.
"""

import os
from dataclasses import replace
from pathlib import Path

from rewritelab.emu.program_headers import PT_INTERP, PT_LOAD, program_headers
from rewritelab.isa.elf import ElfFile


def padded(elf: ElfFile, size: int) -> ElfFile:
    """Its last segment ends in `size` more zeros, which push away whatever is placed next to it."""
    data = bytearray(elf.data)
    position, last = max(program_headers(elf, PT_LOAD), key=lambda found: found[1].address)
    last._replace(size=last.size + size).store(data, position)
    return replace(elf, data=bytes(data))


def with_loader(elf: ElfFile, loader: Path) -> ElfFile:
    """Only the kernel sees the new name: the one in memory stays."""
    name = os.fsencode(loader) + b"\0"
    data = bytearray(elf.data + name)
    for position, header in program_headers(elf, PT_INTERP):
        header._replace(offset=len(elf.data), file_size=len(name)).store(data, position)
    return replace(elf, data=bytes(data))
