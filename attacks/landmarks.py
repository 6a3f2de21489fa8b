"""How a script can find a known gadget in code that has been shuffled, and the script that does.

A script cannot carry a disassembler. It decodes the jumps that lead from a function's entry to its
body, and scans the body for the gadget's first bytes. Bytes that hold a distance change when code
moves, so they are left out of the pattern. Where a hook's detour may cover the bytes, there is no
pattern, and the script counts from the start of the body.
"""

from dataclasses import dataclass

from rewritelab.attacks.anatomy import Image
from rewritelab.attacks.symbolic import MASK
from rewritelab.attacks.walk import LONGEST_INSTRUCTION, Code
from rewritelab.isa.effects import Field, JumpForm, jump_forms

_WORD_SIZE = 8
_FEWEST_BYTES = 2
_LONGEST_TRAMPOLINE = 12


@dataclass(frozen=True)
class Landmark:
    function: str
    entry: int
    """Less the base."""
    hops: tuple[tuple[int, JumpForm], ...]
    """Each jump on the way to the body, and how far it lies from where the last one led."""
    mask: int
    pattern: int
    distance: int | None = None
    """From the start of the body, for a gadget that has no pattern."""


def landmark(code: Code, image: Image, gadget: int) -> Landmark | None:
    """None if a scan could mistake other code for this gadget."""
    function = image.function_at(gadget)
    if function is None or gadget not in function.body:
        return None
    route = _route(code, function.place.start, function.body)
    if route is None:
        return None
    hops, start = route
    near = range(gadget - _WORD_SIZE, gadget + _WORD_SIZE, code.isa.instruction_alignment)
    if any(map(code.detour_from, near)):
        return Landmark(
            function.name, function.place.start - image.base, hops, 0, 0, gadget - start
        )
    mask = _steady_bytes(code, gadget, function.body.stop)
    pattern = _word(code, gadget) & mask
    size = mask.bit_count() // 8
    if gadget < start or size < _FEWEST_BYTES:
        return None
    body, wanted = code.bytes_at(start, gadget - start + size), pattern.to_bytes(size, "little")
    first = body.find(wanted)
    while first > 0 and first % code.isa.instruction_alignment:
        first = body.find(wanted, first + 1)
    if 0 <= first < gadget - start:
        return None
    return Landmark(function.name, function.place.start - image.base, hops, mask, pattern)


def search_script(mark: Landmark, step: int, variable: str) -> list[str]:
    """Leaves the gadget's address in `variable`, given the base in b and the memory's in m."""
    lines = [f"b {mark.entry} + =p"]
    for distance, form in mark.hops:
        terms = " ".join(f"{_field_script(field)} +" for field in form.fields)
        lines.append(f"p {distance} + dup m - peek =w {form.origin} + {terms} =p")
    if mark.distance is not None:
        return [*lines, f"p {mark.distance} + ={variable}"]
    test = f"dup m - peek {mark.mask & MASK} & {mark.pattern} =="
    return [*lines, f"p {step} - do {step} + {test} until ={variable}"]


def _field_script(field: Field) -> str:
    if field.signed:
        bits = f"w {64 - field.position - field.width} << {64 - field.width} >>"
    else:
        bits = f"w {field.position} >> {(1 << field.width) - 1} &"
    return f"{bits} {field.shift} <<" if field.shift else bits


def _word(code: Code, address: int) -> int:
    return int.from_bytes(code.bytes_at(address, _WORD_SIZE), "little")


def _route(
    code: Code, entry: int, body: range
) -> tuple[tuple[tuple[int, JumpForm], ...], int] | None:
    """The jumps from an entry to its body, and where they arrive."""
    hops: list[tuple[int, JumpForm]] = []
    address = start = entry
    for _ in range(_LONGEST_TRAMPOLINE):
        if address in body:
            return tuple(hops), address
        word = _word(code, address)
        if form := next((f for f in jump_forms(code.isa) if word & f.mask == f.value), None):
            hops.append((address - start, form))
            address = start = form.target(address, word)
        elif decoded := code.at(address):
            address = decoded[0].end
    return None


def _steady_bytes(code: Code, start: int, end: int) -> int:
    """A mask of the first instructions at `start`: those that mean the same at any address."""
    address = start
    while address < min(start + _WORD_SIZE, end) and (here := code.at(address)):
        elsewhere = code.decode(code.bytes_at(address, LONGEST_INSTRUCTION), address + (1 << 20))
        if elsewhere is None or elsewhere[1] != here[1]:
            break
        address = here[0].end
    return (1 << 8 * min(address - start, _WORD_SIZE)) - 1
