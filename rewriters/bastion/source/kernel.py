"""The system calls' effects, from the hook's table, and which of them inline assembly makes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from rewritelab.isa.description import Isa
from rewritelab.rewriters.bastion.source.effects import (
    RESULT,
    Effects,
    Extent,
    Guarded,
    Shape,
    fixed,
    string,
    strings,
)
from rewritelab.rewriters.bastion.source.program import Constant, Instruction
from rewritelab.rewriters.bastion.source.syntax import split

_TABLE = Path(__file__).parents[2] / "syscall_hook/plugins/calls"
_LARGEST = {"STAT": 144, "SIGACTION": 32, "EPOLL_EVENT": 16}
"""The sizes that differ among the ISAs, or that the table leaves to the compiler."""
_MESSAGE_SIZE, _MESSAGES_STRIDE, _VECTOR_SIZE, _ADDRESS_SIZE = 56, 64, 16, 128
_MESSAGE_PARTS = (
    Shape.MESSAGE_NAMES,
    Shape.MESSAGE_VECTORS,
    Shape.MESSAGE_DATA,
    Shape.MESSAGE_CONTROLS,
)
_LEAVE_MEMORY_ALONE = {"mprotect", "pkey_mprotect", "munmap", "msync", "mlock", "munlock", "brk"}
_MOVE = re.compile(r"(?:mov[lq]?|mv|li)\s+(\S+?),\s*(\S+)")
_OPERAND = re.compile(r"\$\{?(\d+)(?::\w)?\}?")
_IMMEDIATE = re.compile(r"(?:\$\$|#)?(\d+|0x[0-9a-f]+)")


@dataclass(frozen=True)
class SystemCall:
    effects: Effects
    guarded: Guarded
    widths: tuple[int, ...]
    """Of its arguments, in bytes."""


@cache
def system_calls() -> Mapping[str, SystemCall]:
    notation = (_TABLE / "notation.h").read_text()
    sizes = {name: int(size) for name, size in re.findall(r"SIZE_OF_(\w+) = (\d+),", notation)}
    rows = re.findall(
        r"^CALL\((.*?)\)$", (_TABLE / "list.inc").read_text(), re.MULTILINE | re.DOTALL
    )
    described = (split(" ".join(row.split())) for row in rows)
    return {
        name: _describe(name, result, words, sizes | _LARGEST) for name, result, *words in described
    }


def _describe(name: str, result: str, words: list[str], sizes: dict[str, int]) -> SystemCall:
    reads: list[Extent] = []
    writes: list[Extent] = []
    keeps: list[int] = []
    spoils: list[int] = []
    exposes, unchecked = [], []
    for index, spelled in enumerate(words):
        word, _, rest = spelled.partition("(")
        details = rest[:-1].split(", ")
        if word in ("OPAQUE", "ANYTHING"):
            keeps.append(index)
            unchecked.append(index)
        elif word == "POINTER" and name not in _LEAVE_MEMORY_ALONE:
            keeps.append(index)
        elif word == "MEMORY" and details[0] != "IN" and details[2] != "RESULT":
            (keeps if details[2].startswith("MESSAGE") else spoils).append(index)
        elif extents := _extents(index, word, details, sizes):
            access = word if word in ("OUT", "BOTH") else details[0]
            if word in ("LENGTH", "OFFSET", "FD_BITS"):
                access = "BOTH"
            elif word in ("FILLED", "PEER"):
                access = "OUT"
            if access != "OUT":
                reads += extents
            if access in ("OUT", "BOTH"):
                writes += extents[-1:]
            holds_text = word in ("PATH", "STRING", "STRINGS") or "SOCKADDR" in details
            if access != "OUT" and not holds_text and word not in ("VECTORS", "MEMORY"):
                exposes.append(index)
    is_plain = "BYTES" in "".join(words) or "OUT" in "".join(words)
    effects = Effects(
        writes=tuple(replace(each, holds_input=is_plain) for each in writes),
        returns_unknown=result == "ADDRESS",
        spoils=tuple(spoils),
        exposes=tuple(exposes),
        keeps=tuple(keeps),
    )
    narrow = ("V(", "INT", "UINT", "FLAGS", "FD", "AT", "PID", "UID")
    widths = tuple(4 if word.startswith(narrow) and word != "FD_BITS" else 8 for word in words)
    return SystemCall(effects, Guarded(len(words), tuple(reads), tuple(unchecked)), widths)


def _extents(index: int, word: str, details: list[str], sizes: dict[str, int]) -> list[Extent]:
    match word, details:
        case (("PATH" | "STRING"), _):
            return [string(index)]
        case "STRINGS", _:
            return [*strings(index)]
        case (("IN" | "OUT" | "BOTH"), [kind]):
            return [fixed(index, sizes[kind])]
        case "PAIR", [_, kind]:
            return [fixed(index, 2 * sizes[kind])]
        case (("FIXED" | "RECORD"), [*_, size]):
            return [fixed(index, int(size) if size.isdigit() else _ADDRESS_SIZE)]
        case (("LENGTH" | "OFFSET" | "PEER" | "FD_BITS"), _):
            return [fixed(index, {"LENGTH": 4, "OFFSET": 8}.get(word, _ADDRESS_SIZE))]
        case "FILLED", [kind, counter]:
            return [Extent(index, Shape.BYTES, (RESULT,), sizes[kind], limit=_limit(kind, counter))]
        case (("GIVEN" | "SIZED"), [*_, counter]):
            return [Extent(index, Shape.BYTES, (int(counter),), is_exact=False)]
        case "ARRAY", [_, kind, counter]:
            return [Extent(index, Shape.BYTES, (int(counter),), sizes[kind], is_exact=False)]
        case "VECTORS", [_, counter]:
            vectors = Extent(index, Shape.BYTES, (int(counter),), _VECTOR_SIZE)
            return [vectors, Extent(index, Shape.VECTOR_DATA, (int(counter),), is_exact=False)]
        case "MEMORY", [_, _, "MESSAGE", _, _]:
            return [fixed(index, _MESSAGE_SIZE), *(Extent(index, part) for part in _MESSAGE_PARTS)]
        case "MEMORY", [_, _, "MESSAGES", counter, _]:
            count = (int(counter),)
            headers = Extent(index, Shape.BYTES, count, _MESSAGES_STRIDE)
            return [headers, *(Extent(index, part, count) for part in _MESSAGE_PARTS)]
        case "MEMORY", [_, _, "RESULT", _, _]:
            return [Extent(index, Shape.BYTES, (RESULT,))]
        case "MEMORY", [_, _, "COUNTED", counter, size]:
            return [Extent(index, Shape.BYTES, (int(counter),), int(size))]
    return []


def _limit(kind: str, counter: str) -> int | None:
    """A datagram's true length may be more than what was stored of it."""
    return int(counter) if kind in ("BYTES", "BINARY") else None


def system_call_operands(instruction: Instruction, isa: Isa) -> list[int | Constant | None] | None:
    """For the number and each argument, the operand's index. None if it is no system call.

    The list is empty if the assembly does more than to fill registers and make one call.
    """
    statements = [each.strip() for each in re.split(r"[\n;]", instruction.template.lower())]
    calls = [n for n, each in enumerate(statements) if each.split()[:1] == [isa.syscall_mnemonic]]
    if not calls:
        return None
    constraints = [each for each in instruction.constraints.split(",") if each[:1] not in "~!"]
    registers: dict[str, int | Constant] = {}
    operands: dict[int, int] = {}
    for position, constraint in enumerate(constraints):
        if constraint.startswith("=") and "*" not in constraint:
            continue
        operands[position] = len(operands)
        tied = constraints[int(constraint)] if constraint.isdigit() else constraint
        if named := re.search(r"\{(\w+)\}", tied):
            registers[isa.register_named(named[1])] = operands[position]
    for statement in filter(None, statements[: calls[0]]):
        move = _MOVE.fullmatch(statement)
        if not move or len(calls) > 1:
            return []
        source, target = move.groups() if move[2].startswith("%") else reversed(move.groups())
        register = isa.register_named(target.lstrip("%"))
        if (operand := _OPERAND.fullmatch(source)) and int(operand[1]) in operands:
            registers[register] = operands[int(operand[1])]
        elif immediate := _IMMEDIATE.fullmatch(source):
            registers[register] = Constant(int(immediate[1], 0))
        else:
            return []
    wanted = (isa.syscall_number_register, *isa.syscall_argument_registers)
    return [registers.get(register) for register in wanted]
