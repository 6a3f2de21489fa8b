"""What an instruction does, in terms that are the same on every ISA.

This is enough to follow ordinary integer code, and no more. Each ISA's semantics.py translates
Capstone's text, which unlike its operand details is complete on all three. An instruction that it
does not model becomes `Unmodeled`, and its result `None`.
"""

import importlib
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from rewritelab.isa.description import Isa

Expression: TypeAlias = "int | str | Load | Operation | None"
"""A constant, a register's full name, something computed, or None for an unknown value."""

# Registers that stand for the flags: the values last compared, and the last result.
_LEFT, _RIGHT, _RESULT = "flags-left", "flags-right", "flags-result"


class Load(NamedTuple):
    """Zero-extended."""

    address: Expression
    size: int = 8


class Operation(NamedTuple):
    """On 64 bits. Comparisons give 0 or 1, and are signed unless they end in `u`.

    `zext` and `sext` extend the low `right` bits of `left`.
    """

    operator: str
    left: Expression
    right: Expression


class Assign(NamedTuple):
    register: str
    value: Expression


class Store(NamedTuple):
    address: Expression
    value: Expression
    size: int = 8


class Jump(NamedTuple):
    target: Expression
    condition: Expression = 1


class SystemCall(NamedTuple):
    pass


class Trap(NamedTuple):
    pass


class Unmodeled(NamedTuple):
    pass


Effect: TypeAlias = Assign | Store | Jump | SystemCall | Trap | Unmodeled
"""An instruction's effects happen in order, except that a jump waits for the others."""


class Instruction(NamedTuple):
    address: int
    size: int
    mnemonic: str
    operands: str

    @property
    def end(self) -> int:
        return self.address + self.size

    def __str__(self) -> str:
        return f"{self.mnemonic} {self.operands}".rstrip()


def semantics(isa: Isa) -> Callable[[Instruction], list[Effect]]:
    module = importlib.import_module(f"rewritelab.isa.{isa.name}.semantics")
    effects: Callable[[Instruction], list[Effect]] = module.effects
    return effects


class Field(NamedTuple):
    """`width` bits from `position` in an encoding, which count `shift` bits up in a distance."""

    position: int
    width: int
    shift: int = 0
    signed: bool = False


class JumpForm(NamedTuple):
    """An encoding of a direct jump, for those who decode without Capstone: a victim's script.

    It describes the eight bytes at the jump, as a little-endian word.
    """

    mask: int
    value: int
    origin: int
    """The distance is counted from this many bytes into the jump."""
    fields: tuple[Field, ...]

    def target(self, address: int, word: int) -> int:
        for position, width, shift, signed in self.fields:
            bits = word >> position & (1 << width) - 1
            address += bits - (bits >> width - 1 << width if signed else 0) << shift
        return address + self.origin


def jump_forms(isa: Isa) -> tuple[JumpForm, ...]:
    module = importlib.import_module(f"rewritelab.isa.{isa.name}.semantics")
    forms: tuple[JumpForm, ...] = module.JUMP_FORMS
    return forms


def is_register(name: str) -> bool:
    """False for the names in which effects keep flags and intermediate values."""
    return name not in (_LEFT, _RIGHT, _RESULT, "address", "discarded", "popped")


def plus(left: Expression, right: Expression) -> Expression:
    return Operation("add", left, right)


def extend(value: Expression, bits: int, *, signed: bool = False) -> Expression:
    return value if bits >= 64 else Operation("sext" if signed else "zext", value, bits)


def compare(left: Expression, right: Expression, bits: int = 64) -> list[Effect]:
    # Extending the sign keeps both the signed and the unsigned order.
    return [
        Assign(_LEFT, extend(left, bits, signed=True)),
        Assign(_RIGHT, extend(right, bits, signed=True)),
        Assign(_RESULT, Operation("sub", _LEFT, _RIGHT)),
    ]


def zero_flag(result: Expression, bits: int) -> list[Effect]:
    """For an instruction whose carry and overflow are not those of a comparison."""
    return [*compare(None, None), Assign(_RESULT, extend(result, bits))]


def flags_say(comparison: str | None) -> Expression:
    if comparison in ("eq", "ne"):
        return Operation(comparison, _RESULT, 0)
    return Operation(comparison, _LEFT, _RIGHT) if comparison else None


def number(text: str) -> int | None:
    try:
        return int(text, 0)
    except ValueError:
        return None
