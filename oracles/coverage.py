"""What a rewrite protected, and how much of that ran.

The manifest is only the rewriter's claim; the engine's profile says what was executed.
"""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from rewritelab.emu.guest import Block
from rewritelab.isa.elf import ElfFile
from rewritelab.rewriters.report import Function, Manifest

_SECTION_TABLE_FIELDS = (slice(40, 48), slice(58, 64))
"""e_shoff; e_shentsize, e_shnum and e_shstrndx."""


@dataclass(frozen=True)
class Coverage:
    """A count is None where it cannot be known."""

    functions: int | None = None
    protected: int | None = None
    executed: int | None = None
    """Protected functions that ran."""
    instructions: int | None = None
    """All that were executed: in libraries and the defense's own runtime too."""
    protected_instructions: int | None = None

    @property
    def protected_share(self) -> float | None:
        if not self.instructions or self.protected_instructions is None:
            return None
        return self.protected_instructions / self.instructions


class _Range(NamedTuple):
    start: int
    end: int
    body_of: Function | None
    """None for the place that a body left, where other functions' jumps may pass through."""


def measure_coverage(
    rewritten: ElfFile, manifest: Manifest | None, profile: Sequence[Block] | None
) -> Coverage:
    total = None if profile is None else sum(b.instructions * b.executions for b in profile)
    if manifest is None:
        return Coverage(instructions=total)
    protected = [function for function in manifest.functions if function.reason is None]
    if profile is None:
        return Coverage(len(manifest.functions), len(protected))

    ranges = sorted(_ranges(protected), key=lambda part: part.start)
    starts = [part.start for part in ranges]
    path = os.path.realpath(rewritten.path)
    names = {name for name in {b.module for b in profile} if os.path.realpath(name) == path}
    ran: set[Function] = set()
    inside = 0
    for block in profile:
        address = rewritten.address_of(block.offset) if block.module in names else None
        if address is None or not block.executions:
            continue
        first = bisect_right(starts, address) - 1
        if first == bisect_right(starts, address + block.size - 1) - 1 and (
            first < 0 or not address < ranges[first].end < address + block.size
        ):
            pieces = [(address, block.instructions)]
        else:
            pieces = [(start, 1) for start in _instruction_addresses(rewritten, block, address)]
        for start, count in pieces:
            index = bisect_right(starts, start) - 1
            if index >= 0 and start < ranges[index].end:
                inside += count * block.executions
                if function := ranges[index].body_of:
                    ran.add(function)
    return Coverage(len(manifest.functions), len(protected), len(ran), total, inside)


def loads_the_same(original: ElfFile, rewritten: ElfFile) -> bool:
    """Whether the files differ at most in what is never loaded, as after `strip`."""
    return original.segments == rewritten.segments and _loaded(original) == _loaded(rewritten)


def _loaded(elf: ElfFile) -> list[bytearray]:
    data = bytearray(elf.data)
    for field in _SECTION_TABLE_FIELDS:
        data[field] = bytes(field.stop - field.start)
    return [data[:64], *(data[s.offset : s.offset + s.file_size] for s in elf.segments)]


def _ranges(functions: Sequence[Function]) -> Iterator[_Range]:
    for function in functions:
        address, size, moved_address, moved_size, _ = function
        if size:
            yield _Range(address, address + size, None if moved_size else function)
        if moved_size:
            yield _Range(moved_address, moved_address + moved_size, function)


def _instruction_addresses(elf: ElfFile, block: Block, address: int) -> Iterator[int]:
    """For a block that falls through a function's edge. What does not decode counts as outside."""
    code = elf.data[block.offset : block.offset + block.size]
    for start, *_ in islice(elf.isa.disassembler().disasm_lite(code, address), block.instructions):
        yield start
