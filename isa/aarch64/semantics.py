"""The effects of aarch64 instructions.

`ret` only jumps to x30, so a return is of use to a chain only after a load of x30.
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
    compare,
    extend,
    flags_say,
    number,
    plus,
    zero_flag,
)

_REGISTERS = {
    **{f"x{n}": (f"x{n}", 64) for n in range(31)},
    **{f"w{n}": (f"x{n}", 32) for n in range(31)},
    "sp": ("sp", 64),
    "fp": ("x29", 64),
    "lr": ("x30", 64),
}
_VECTOR_BITS = {"b": 8, "h": 16, "s": 32, "d": 64, "q": 128}
_TRANSFER = re.compile(r"(ld|st)(?:u?r|p)(s?)([bhw]?)")
_TRANSFER_OPERANDS = re.compile(r"(.*), \[(.*)\](!?)(?:, (.*))?")
_TRANSFER_BITS = {"b": 8, "h": 16, "w": 32}
_ARITHMETIC = {
    "add": "add",
    "sub": "sub",
    "and": "and",
    "orr": "or",
    "eor": "xor",
    "lsl": "shl",
    "lsr": "shr",
    "mul": "mul",
}
_CONDITIONS = {
    **{name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "lo": "ltu",
    "ls": "leu",
    "hi": "gtu",
    "hs": "geu",
}

JUMP_FORMS = (JumpForm(0xFC000000, 0x14000000, 0, (Field(0, 26, 2, signed=True),)),)


def effects(instruction: Instruction) -> list[Effect]:
    text = instruction.operands.replace("#", "")
    transfer = _TRANSFER.fullmatch(instruction.mnemonic)
    if transfer and (parts := _TRANSFER_OPERANDS.fullmatch(text)):
        return _transfer(transfer, parts)
    operands = text.split(", ")
    match instruction.mnemonic, *operands:
        case ["nop" | "bti", *_]:
            return []
        case ["mov" | "movz" | "adr" | "adrp", target, *source]:
            return _write(target, _shifted(*source))
        case ["sxtw", target, source]:
            return _write(target, extend(_read(source), 32, signed=True))
        case ["cset", target, condition]:
            return _write(target, flags_say(_CONDITIONS.get(condition)))
        case ["cmp", left, *right]:
            return compare(_read(left), _shifted(*right), _bits(left))
        case ["tst", left, *right]:
            return zero_flag(Operation("and", _read(left), _shifted(*right)), _bits(left))
        case [name, target, left, *right] if name.removesuffix("s") in _ARITHMETIC:
            result = Operation(_ARITHMETIC[name[:3]], _read(left), _shifted(*right))
            flags = zero_flag(result, _bits(target)) if name.endswith("s") else []
            if name == "subs":
                flags = compare(result.left, result.right, _bits(target))
            return [*flags, *_write(target, result)]
        case ["ret" | "br" | "b", target]:
            return [Jump(_read(target or "x30"))]
        case ["bl" | "blr", target]:
            return [Jump(_read(target)), Assign("x30", instruction.end)]
        case [name, target] if name.startswith("b."):
            return [Jump(_read(target), flags_say(_CONDITIONS.get(name[2:])))]
        case ["cbz" | "cbnz" as name, register, target]:
            test = Operation("eq" if name == "cbz" else "ne", _read(register), 0)
            return [Jump(_read(target), test)]
        case ["tbz" | "tbnz" as name, register, bit, target]:
            value = Operation("and", _read(register), 1 << int(bit, 0))
            return [Jump(_read(target), Operation("eq" if name == "tbz" else "ne", value, 0))]
        case ["svc", _]:
            return [SystemCall()]
        case ["brk" | "udf" | "hlt", *_]:
            return [Trap()]
    return [Unmodeled(), *_write(operands[0], None), *compare(None, None)]


def _transfer(mnemonic: re.Match[str], operands: re.Match[str]) -> list[Effect]:
    direction, signed, suffix = mnemonic.groups()
    registers, inside, pre_indexed, post_index = operands.groups()
    base, *offset = inside.split(", ")
    # Kept apart, because a load may replace its own base register.
    result: list[Effect] = [Assign("address", plus(_read(base), _shifted(*offset)))]
    for n, register in enumerate(registers.split(", ")):
        bits = _TRANSFER_BITS.get(suffix) or _bits(register)
        address = plus("address", n * bits // 8)
        if direction == "st":
            result.append(Store(address, _read(register), bits // 8))
        else:
            result += _write(register, extend(Load(address, bits // 8), bits, signed=bool(signed)))
    if pre_indexed or post_index:
        result += _write(base, plus("address", _read(post_index or "0")))
    return result


def _shifted(operand: str = "0", modifier: str | None = None) -> Expression:
    if modifier is None:
        return _read(operand)
    kind, _, amount = modifier.partition(" ")
    value = {
        "lsl": _read(operand),
        "uxtw": _read(operand),
        "sxtw": extend(_read(operand), 32, signed=True),
    }.get(kind)
    return Operation("shl", value, int(amount or "0", 0))


def _bits(operand: str) -> int:
    if operand != "sp" and operand[0] in _VECTOR_BITS:
        return _VECTOR_BITS[operand[0]]
    return 32 if operand[0] == "w" else 64


def _read(operand: str) -> Expression:
    if operand in _REGISTERS:
        return extend(*_REGISTERS[operand])
    return 0 if operand in ("xzr", "wzr") else number(operand)


def _write(operand: str, value: Expression) -> list[Effect]:
    if operand not in _REGISTERS:
        # Still worked out, since a load from a bad address faults wherever its value goes.
        return [Assign("discarded", value)]
    register, bits = _REGISTERS[operand]
    return [Assign(register, extend(value, bits))]
