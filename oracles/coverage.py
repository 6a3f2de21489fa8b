"""What a rewrite protected, and how much of that ran.

The manifest is only the rewriter's claim; the engine's profile says what was executed.
"""

import os
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from rewritelab.emu.guest import Block
from rewritelab.emu.record import Site
from rewritelab.isa.elf import ElfFile
from rewritelab.oracles.copies import ADDED_CODE, Template
from rewritelab.rewriters.report import Function, Manifest

_VDSO = "[vdso]"


@dataclass(frozen=True)
class Coverage:
    """A count is None where it cannot be known."""

    functions: int | None = None
    protected: int | None = None
    executed: int | None = None
    """Protected functions that ran; a lower bound if they ran as copies."""
    instructions: int | None = None
    """All that were executed, but for the dynamic loader's, the vDSO's and the runtime's."""
    protected_instructions: int | None = None
    unit: Literal["functions", "sites"] = "functions"
    """What the first three count. A site is a system-call instruction."""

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
    modules: Sequence[tuple[ElfFile, Manifest]] | None,
    profile: Sequence[Block] | None,
    aside: Collection[str] = (),
) -> Coverage:
    """`modules` is None if the rewrite lists no functions; `aside` has paths without links."""
    blocks = blocks_by_module(profile or ())
    counted = (block for path in blocks if path not in aside for block in blocks[path])
    total = None if profile is None else sum(b.instructions * b.executions for b in counted)
    if modules is None:
        return Coverage(instructions=total)
    functions = protected = executed = inside = 0
    above = _by_file_below(blocks.get("", ()))
    for elf, manifest in modules:
        own = [function for function in manifest.functions if function.reason is None]
        path = os.path.realpath(elf.path)
        its_blocks = blocks.get(path, ())
        ran, instructions = _count(elf, own, its_blocks)
        copies, copied = _count_copies(Template(elf, manifest.functions), above.get(path, ()))
        if total is not None:
            total -= _in_runtime(elf, manifest, its_blocks)
        functions += len(manifest.functions)
        protected += len(own)
        executed += len(ran | copies) or int(copied > 0)
        inside += instructions + copied
    if profile is None:
        return Coverage(functions, protected)
    return Coverage(functions, protected, executed, total, inside)


def measure_sites(
    elf: ElfFile, manifest: Manifest, reached: Collection[Site] | None, instructions: int | None
) -> Coverage:
    """Sites in other modules are found at load, so only those that `reached` the hook are known."""
    found = len(manifest.functions)
    protected = sum(site.reason is None for site in manifest.functions)
    if reached is None:
        return Coverage(found, protected, unit="sites")
    path = os.path.realpath(elf.path)
    sites = {(os.path.realpath(site.module), site.offset) for site in reached}
    others = sum(module != path for module, _ in sites)
    return Coverage(found + others, protected + others, len(sites), instructions, unit="sites")


def blocks_by_module(profile: Sequence[Block]) -> dict[str, list[Block]]:
    """Those that ran outside the vDSO, by path without links; anonymous memory is under ""."""
    paths = {name: name and os.path.realpath(name) for name in {b.module for b in profile}}
    blocks: dict[str, list[Block]] = {}
    for block in profile:
        if block.executions and block.module != _VDSO:
            blocks.setdefault(paths[block.module], []).append(block)
    return blocks


def runtime_offsets(rewritten: ElfFile, manifest: Manifest) -> list[range]:
    """Where the file has the added code that lies below the first moved function."""
    end = min((each.moved_address for each in manifest.functions if each.moved_size), default=0)
    return _added_between(rewritten, 0, end)


def _stub_offsets(rewritten: ElfFile, manifest: Manifest) -> list[range]:
    """The same, above the last one. If none has moved, that is all of it."""
    ends = [each.moved_address + each.moved_size for each in manifest.functions if each.moved_size]
    return _added_between(rewritten, max(ends, default=0), 1 << 64)


def _added_between(rewritten: ElfFile, begin: int, end: int) -> list[range]:
    parts = (
        range(
            part.offset + max(begin - part.address, 0),
            part.offset + min(part.file_size, end - part.address),
        )
        for part in rewritten.sections
        if part.name.startswith(ADDED_CODE)
    )
    return [part for part in parts if part]


def _in_runtime(rewritten: ElfFile, manifest: Manifest, blocks: Sequence[Block]) -> int:
    offsets = (*runtime_offsets(rewritten, manifest), *_stub_offsets(rewritten, manifest))
    inside = (block for block in blocks if any(block.offset in each for each in offsets))
    return sum(block.instructions * block.executions for block in inside)


def _by_file_below(anonymous: Sequence[Block]) -> dict[str, list[Block]]:
    real = cache(os.path.realpath)
    blocks: dict[str, list[Block]] = {}
    for block in anonymous:
        if block.surroundings:
            blocks.setdefault(real(block.surroundings.below.module), []).append(block)
    return blocks


def _count_copies(template: Template, blocks: Sequence[Block]) -> tuple[set[Function], int]:
    """As `_count`, for bodies that ran in the region. What may be unprotected counts as that."""
    pairs = [
        (block, copy)
        for block in blocks
        if block.surroundings and (copy := template.copy_of(block.surroundings, block.size))
    ]
    ran = set()
    inside = 0
    functions = template.identify([copy for _, copy in pairs])
    for (block, copy), function in zip(pairs, functions, strict=True):
        if function.reason if function else template.may_be_unprotected(copy):
            continue
        inside += block.instructions * block.executions
        if function:
            ran.add(function)
    return ran, inside


def _count(
    rewritten: ElfFile, protected: Sequence[Function], blocks: Sequence[Block]
) -> tuple[set[Function], int]:
    """The protected functions of one module that ran, and the instructions executed in them."""
    ranges = sorted(_ranges(protected), key=lambda part: part.start)
    starts = [part.start for part in ranges]
    ran: set[Function] = set()
    inside = 0
    for block in blocks:
        address = rewritten.address_of(block.offset)
        if address is None:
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
    return ran, inside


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
