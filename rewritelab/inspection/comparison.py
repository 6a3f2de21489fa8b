"""Pairs each instruction of a function with the code that a defense makes of it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from rewritelab.inspection.functions import find_function
from rewritelab.inspection.listing import Line, Listing
from rewritelab.isa.elf import parse_elf, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters import Spec
from rewritelab.rewriters.driver import Explanation, explain
from rewritelab.rewriters.manifest import read_manifest

Role = Literal["copied", "adjusted", "added", "seldom", "stays", "replaced", "trampoline"]
_ROLES: tuple[Role, ...] = ("copied", "adjusted", "added", "seldom")
"""In the order of isa::Assembler::Role."""
_COUNTERPARTS = _ROLES[:2]

_ADJUSTED = "the same effect, from its new address"
_CALL_SITE = "the hook replaces this at load by a jump to its runtime"
_PIN = "each address that the program may hold leads on to the new code; traps fill the rest"


@dataclass(frozen=True)
class Row:
    role: Role
    before: Line | None
    after: tuple[Line, ...]
    explanation: str


@dataclass(frozen=True)
class Inspection:
    function: str
    address: int
    isa: str
    moved_address: int | None
    unprotected: str | None
    """Why, if the defense left the function as it was."""
    notes: tuple[str, ...]
    rows: tuple[Row, ...]


def inspect(program: Path, function: str, spec: Spec) -> Inspection:
    """`function` is a name, or an address in the file such as 0x1234."""
    if spec.is_outside:
        raise BadInput(f"{spec} is another package's defense, whose code the lab cannot explain")
    elf = read_elf(program)
    symbol = find_function(elf, function)
    span = range(symbol.address, symbol.address + symbol.size)
    data, explanations = explain(elf, spec, span)
    new = parse_elf(data, program)
    before, after = Listing(elf), Listing(new)
    # Of what stands at the function's end, only the jump on to the next one is ours.
    manifest = read_manifest(new)
    known = [f for f in (manifest.functions if manifest else ()) if f.address in span]
    bodies = [range(f.moved_address, f.moved_address + f.moved_size) for f in known]
    ours = [e for e in explanations if e.original in span or any(e.begin in b for b in bodies)]

    rows = list(_rows(ours, before, after, span))
    shown = {line.address for row in rows for line in row.after}
    pins = (line for line in after.lines(span) if line.address not in shown)
    if jumps := tuple(line for line in pins if _is_new(line, before, after)):
        rows.append(Row("trampoline", None, jumps, _PIN))
    if any(layer.defense.hooks_calls for layer in spec.layers):
        rows = [
            replace(row, explanation=_CALL_SITE) if row.before and before.calls(row.before) else row
            for row in rows
        ]
    reason = next((f.reason for f in known if f.reason), None)
    moved = next((body.start for body in bodies if body), None)
    notes = _notes(spec, has_added=any(row.role == "added" for row in rows))
    return Inspection(symbol.name, span.start, elf.isa.name, moved, reason, (*notes,), (*rows,))


def _rows(
    explanations: list[Explanation], before: Listing, after: Listing, span: range
) -> Iterator[Row]:
    """In the order of the new code, with what did not move in its place among that."""
    originals = {line.address: line for line in before.lines(span)}
    moved = {each.original for each in explanations if _ROLES[each.role] in _COUNTERPARTS}
    visited = {each.original for each in explanations if _ROLES[each.role] == "added"}
    staying = deque(line for line in originals.values() if line.address not in moved)

    def those_below(address: int) -> Iterator[Row]:
        while staying and staying[0].address < address:
            line = staying.popleft()
            now = next(after.lines(range(line.address, line.address + 1)))
            if before.bytes_of(line) == after.bytes_of(line) or (
                line.address in visited and now.text.split()[0] == line.text.split()[0]
            ):
                yield Row("stays", line, (now,), "")
            else:
                yield Row("replaced", line, (), "")

    latest = 0
    for begin, end, number, original, text in explanations:
        role, lines = _ROLES[number], tuple(after.lines(range(begin, end)))
        # Code for an earlier instruction is out of line, and so past the function's body.
        yield from those_below(span.stop if role == "seldom" or original < latest else original)
        latest = max(latest, original)
        if role in _COUNTERPARTS:
            adjusted = _ADJUSTED if lines else "padding, which is made anew"
            yield Row(role, originals.get(original), lines, adjusted * (role == "adjusted"))
        elif lines:
            yield Row(role, None, lines, text)
    yield from those_below(span.stop)


def _is_new(line: Line, before: Listing, after: Listing) -> bool:
    return before.bytes_of(line) != after.bytes_of(line) and not after.traps(line)


def _notes(spec: Spec, *, has_added: bool) -> Iterator[str]:
    for layer in spec.layers:
        defense = layer.defense
        if defense.hooks_calls:
            yield f"{defense.name} leaves this code as it is in the file, and patches it at load."
        elif not defense.moves_functions and defense.name != "none":
            yield f"{defense.name} changes no function."
        elif defense.randomizes:
            yield f"{defense.name} moves the new code again at run time, away from this template."
        if defense.needs:
            yield f"{defense.name} makes the code execute-only at load, with no instruction here."
    if not has_added and any(layer.defense.moves_functions for layer in spec.layers):
        yield "Nothing is added here: not every function needs a check."
