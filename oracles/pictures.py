"""Turns the emulator's snapshots of an attacked victim into what a report draws.

They are made after the verdict, and have no part in it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Literal

from rewritelab.attacks.anatomy import Image
from rewritelab.attacks.model import AttackBroken
from rewritelab.attacks.symbolic import Fault, Machine, Stack
from rewritelab.attacks.walk import LONGEST_INSTRUCTION, Code, execute
from rewritelab.emu.snapshot import Picture, Snapshots
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import LabError
from rewritelab.rewriters.manifest import read_manifest

_WORD = 8
_LEAD = 4 * _WORD
_LONGEST_PLAIN_RUN = 4
_MOST_ROWS = 48
_MOST_FUNCTIONS = 40
_LONGEST_TRAMPOLINE = 16
_TEXT = re.compile(rb"(?=(?:\0*[ -~\n]){2})[ -~\n\0]+")


@dataclass(frozen=True, slots=True)
class Word:
    kind: Literal["code", "stack", "data", "value"]
    """What it points to, if anything."""
    text: str


@dataclass(frozen=True, slots=True)
class StackRow:
    offset: int
    """From the lowest word that input reached."""
    size: int
    written: bool
    before: Word
    after: Word


@dataclass(frozen=True, slots=True)
class Move:
    function: str
    before: int
    after: int
    """Both are where the function's trampoline led."""


@dataclass(frozen=True, slots=True)
class Pictures:
    stack: tuple[StackRow, ...] = ()
    layout: tuple[Move, ...] = ()


def sharing_rows(pictures: Pictures, known: dict[StackRow, StackRow]) -> Pictures:
    """The same, from rows that are in memory already. Most recur in cell after cell."""
    return replace(pictures, stack=tuple(known.setdefault(row, row) for row in pictures.stack))


def pictures_of(snapshots: Snapshots | None, program: Path) -> Pictures:
    if snapshots is None or not (snapshots.stack.pieces or snapshots.code_after.pieces):
        return Pictures()
    try:
        elf = read_elf(program.resolve())
        return Pictures(_stack(snapshots, elf), tuple(_moves(snapshots, elf))[:_MOST_FUNCTIONS])
    except (LabError, AttackBroken):  # an outside tool's file may be beyond us, and still have run
        return Pictures()


def _stack(snapshots: Snapshots, elf: ElfFile) -> tuple[StackRow, ...]:
    if not snapshots.stack.pieces:
        return ()
    [(start, after)] = snapshots.stack.pieces
    before, written = bytearray(after), set[int]()
    for address, old, new in reversed(snapshots.inputs):
        at = address - start
        if at >= 0 and before[at : at + len(new)] == new:  # else the program has reused the place
            before[at : at + len(old)] = old
            written.update(range(at - at % _WORD, at + len(old), _WORD))
    if not written:
        return ()
    origin, image = min(written), Image(elf, 0)
    known: dict[bytes, Word] = {}

    def word(data: bytes) -> Word:
        if data not in known:
            known[data] = _describe(data, snapshots.stack, image, start + origin)
        return known[data]

    rows = (
        StackRow(
            at - origin,
            _WORD,
            at in written,
            word(bytes(before[at : at + _WORD])),
            word(after[at : at + _WORD]),
        )
        for at in range(max(0, origin - _LEAD), len(after) - _WORD + 1, _WORD)
    )
    folded = list(_folded(rows))
    if len(folded) > _MOST_ROWS:
        folded[_MOST_ROWS - 1 :] = [_joined(folded[_MOST_ROWS - 1 :], "…")]
    return tuple(folded)


def _describe(data: bytes, picture: Picture, image: Image, origin: int) -> Word:
    elf = image.elf
    value = int.from_bytes(data, "little")
    mapping = picture.mapping_at(value)
    if mapping is None:
        if len(set(data)) == 1 and data.isalpha():
            return Word("value", f'"{data.decode()}"')
        # Leftover text may be part of a temporary path, and would differ from run to run.
        is_text = value >> 16 and any(_TEXT.fullmatch(half) for half in (data[:4], data[4:]))
        return Word("value", "text" if is_text else f"{value:#x}" if value > 9 else str(value))
    if mapping == picture.mapping_at(origin):
        is_near = abs(value - origin) < 2 * len(picture.pieces[0].data)
        return Word("stack", f"points to {value - origin:+}" if is_near else "points up the stack")
    kind: Literal["code", "data"] = "code" if mapping.executable else "data"
    if mapping.origin.module == str(elf.path):
        address = elf.address_of(mapping.origin.offset + value - mapping.start)
        if address is not None:
            symbol = None if mapping.executable else elf.symbol_at(address)
            return Word(kind, symbol.name if symbol else image.describe(address))
    return Word(kind, f"{kind} at {value:#x}")


def _folded(rows: Iterator[StackRow]) -> Iterator[StackRow]:
    """Joins equal rows, and long runs of those that hold no pointer."""

    def look(row: StackRow) -> tuple[bool, Word, Word]:
        return row.written, row.before, row.after

    def plainness(row: StackRow) -> tuple[bool, bool]:
        return row.before.kind == row.after.kind == "value", row.written

    distinct = (_joined(list(run), "") for _, run in groupby(rows, look))
    for (is_plain, _), group in groupby(distinct, plainness):
        run = list(group)
        if is_plain and len(run) > _LONGEST_PLAIN_RUN:
            run[:-2] = [_joined(run[:-2], "various values")]
        yield from run


def _joined(rows: list[StackRow], otherwise: str) -> StackRow:
    before, after = (
        words.pop() if len(words) == 1 else Word("value", otherwise)
        for words in ({row.before for row in rows}, {row.after for row in rows})
    )
    size, written = sum(row.size for row in rows), any(row.written for row in rows)
    return replace(rows[0], size=size, written=written, before=before, after=after)


def _moves(snapshots: Snapshots, elf: ElfFile) -> Iterator[Move]:
    manifest = read_manifest(elf) if snapshots.code_after.pieces else None
    if manifest is None:
        return
    code = Code(elf, 0)
    for function in manifest.functions:
        symbol = elf.symbol_at(function.address)
        before, after = (
            _body(code, picture, elf, function.address)
            for picture in (snapshots.code_before, snapshots.code_after)
        )
        if function.moved_size and before and after and before != after:
            yield Move(symbol.name if symbol else f"{function.address:#x}", before, after)


def _body(code: Code, picture: Picture, elf: ElfFile, entry: int) -> int | None:
    """Follows a function's trampoline out of the file's own pages."""
    ours = [each for each in picture.mappings if each.origin.module == str(elf.path)]
    places = (
        mapping.start + entry - first
        for mapping in ours
        if mapping.executable and (first := elf.address_of(mapping.origin.offset)) is not None
        if 0 <= entry - first < mapping.end - mapping.start
    )
    address = next(places, None)
    machine = Machine({code.isa.stack_pointer: Stack(0)}, range(0), reach=0)
    for _ in range(_LONGEST_TRAMPOLINE):
        if address is None or picture.mapping_at(address) not in ours:
            return address
        decoded = code.decode(picture.read(address, LONGEST_INSTRUCTION), address)
        try:
            onward = execute(machine, *decoded) if decoded else []
        except Fault:
            return None
        address = onward[0] if len(onward) == 1 and isinstance(onward[0], int) else None
    return None
