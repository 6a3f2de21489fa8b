"""The effects of riscv64 instructions.

Capstone gives branch targets as distances, and leaves out the first source of a compressed
instruction when it is also the destination.
"""

import re

from rewritelab.isa.effects import (
    Assign,
    Effect,
    Expression,
    Field,
    Instruction,
    Jump,
    JumpForm,
    Load,
    Operation,
    Store,
    SystemCall,
    Trap,
    Unmodeled,
    extend,
    number,
    plus,
)

_REGISTER = re.compile(r"ra|sp|gp|tp|[ast]\d+")
_TRANSFER = re.compile(r"([ls])([bhwd])(u?)(?:sp)?")
_BITS = {"b": 8, "h": 16, "w": 32, "d": 64}
_ARITHMETIC = re.compile(r"(add|sub|and|or|xor|sll|srl|mul|slt)i?(u?)(w?)(?:16sp|4spn)?")
_OPERATORS = {"sll": "shl", "srl": "shr", "slt": "lt"}
_BRANCH = re.compile(r"b((?:eq|ne|lt|le|gt|ge)u?)z?")

_JAL = (Field(21, 10, 1), Field(20, 1, 11), Field(12, 8, 12), Field(31, 1, 20, signed=True))
_COMPRESSED = (
    *(Field(3, 3, 1), Field(11, 1, 4), Field(2, 1, 5), Field(7, 1, 6)),
    *(Field(6, 1, 7), Field(9, 2, 8), Field(8, 1, 10), Field(12, 1, 11, signed=True)),
)
_AUIPC_AND_JALR = (Field(12, 20, 12, signed=True), Field(52, 12, signed=True))
JUMP_FORMS = (
    JumpForm(0xFFF, 0x06F, 0, _JAL),
    JumpForm(0xE003, 0xA001, 0, _COMPRESSED),
    JumpForm(0x7FFF_0000007F, 0x0067_00000017, 0, _AUIPC_AND_JALR),
)


def effects(instruction: Instruction) -> list[Effect]:
    here = instruction.address
    mnemonic = instruction.mnemonic.removeprefix("c.")
    operands = instruction.operands.split(", ")
    match mnemonic, *operands:
        case ["nop", *_]:
            return []
        case ["mv" | "li", target, source]:
            return _write(target, _read(source))
        case ["lui" | "auipc", target, upper]:
            value = extend(int(upper, 0) << 12, 32, signed=True)
            return _write(target, plus(value, here if mnemonic == "auipc" else 0))
        case ["sext.w", target, source]:
            return _write(target, extend(_read(source), 32, signed=True))
        case ["neg", target, source]:
            return _write(target, Operation("sub", 0, _read(source)))
        case ["seqz" | "snez", target, source]:
            return _write(target, Operation(mnemonic[1:3], _read(source), 0))
        case ["ret" | "jr" | "jalr" | "j" | "jal", *_]:
            return _jump(instruction, mnemonic, operands)
        case ["ecall", _]:
            return [SystemCall()]
        case ["ebreak" | "unimp", _]:
            return [Trap()]
        case [_, left, *right, distance] if branch := _BRANCH.fullmatch(mnemonic):
            test = Operation(branch[1], _read(left), _read(right[0]) if right else 0)
            return [Jump(here + int(distance, 0), test)]
        case [_, register, memory] if transfer := _TRANSFER.fullmatch(mnemonic):
            address, bits = _address(memory), _BITS[transfer[2]]
            if transfer[1] == "s":
                return [Store(address, _read(register), bits // 8)]
            return _write(register, extend(Load(address, bits // 8), bits, signed=not transfer[3]))
        case [_, target, *_, right] if arithmetic := _ARITHMETIC.fullmatch(mnemonic):
            name, unsigned, word = arithmetic.groups()
            bits = 32 if word else 64
            first = extend(_read(operands[-2]), bits if name == "srl" else 64)
            result = Operation(_OPERATORS.get(name, name) + unsigned, first, _read(right))
            return _write(target, extend(result, bits, signed=True))
    return [Unmodeled(), *_write(operands[0], None)]


def _jump(instruction: Instruction, mnemonic: str, operands: list[str]) -> list[Effect]:
    link = "ra" if mnemonic.startswith("jal") else "zero"
    if len(operands) > 1:
        link, *operands = operands
    if mnemonic in ("j", "jal"):
        target = plus(instruction.address, _read(operands[0]))
    elif "(" in operands[0]:
        target = _address(operands[0])
    else:
        target = plus(_read(operands[0] or "ra"), _read(operands[1]) if operands[1:] else 0)
    return [Jump(target), *_write(link, instruction.end)]


def _address(operand: str) -> Expression:
    offset, _, base = operand.removesuffix(")").partition("(")
    return plus(_read(base), _read(offset or "0"))


def _read(operand: str) -> Expression:
    if _REGISTER.fullmatch(operand):
        return operand
    return 0 if operand == "zero" else number(operand)


def _write(operand: str, value: Expression) -> list[Effect]:
    # A load from a bad address faults even if its value goes nowhere.
    return [Assign(operand if _REGISTER.fullmatch(operand) else "discarded", value)]
