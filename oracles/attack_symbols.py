"""Attacks find their way by symbols, which an outside tool may strip.

The original's are lent to its output only if each still names the same bytes. Otherwise an attack
would aim at the wrong place, and its miss would pass for a defense.
"""

from dataclasses import replace

from rewritelab.isa.elf import ElfFile, Symbol


def can_lend_symbols(original: ElfFile, output: ElfFile) -> bool:
    return all(_named(original, each) == _named(output, each) for each in original.symbols)


def lost_symbols(original: ElfFile, output: ElfFile) -> set[str]:
    return {each.name for each in original.symbols} - {each.name for each in output.symbols}


def with_symbols_of(original: ElfFile, output: ElfFile) -> ElfFile:
    """Sets what `symbols` would otherwise read from the file."""
    lent = replace(output, sections=output.sections or original.sections)
    vars(lent)["symbols"] = tuple(dict.fromkeys((*original.symbols, *output.symbols)))
    return lent


def _named(elf: ElfFile, symbol: Symbol) -> bytes | None:
    """As they are loaded; None if they are not."""
    for segment in elf.segments if symbol.size else ():
        start = symbol.address - segment.address
        if 0 <= start <= segment.size - symbol.size:
            end = segment.offset + min(start + symbol.size, segment.file_size)
            return elf.data[segment.offset + start : end].ljust(symbol.size, b"\0")
    return None
