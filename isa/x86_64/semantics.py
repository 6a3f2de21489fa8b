"""The effects of x86_64 instructions.

A write to a 32-bit register clears the upper half. That matters here: a gadget that starts one
byte late often loses its REX prefix, and with it the upper half of a pointer.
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

_FAMILIES = (
    *((f"r{x}x", f"e{x}x", f"{x}x", f"{x}l") for x in "abcd"),
    *((f"r{x}", f"e{x}", x, f"{x}l") for x in ("si", "di", "bp", "sp")),
    *((f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)),
)
_REGISTERS = {name: (names[0], 64 >> n) for names in _FAMILIES for n, name in enumerate(names)}
_HIGH_BYTES = {f"{x}h": f"r{x}x" for x in "abcd"}
_SYSTEM_REGISTER = re.compile(r"[cdefgs]s|[cd]r\d+")
_MEMORY = re.compile(r"(?:(\w+) ptr )?(\w+:)?\[(.*)\]")
_BITS = {"byte": 8, "word": 16, "dword": 32, "xmmword": 128, "ymmword": 256}
_ARITHMETIC = {"add", "sub", "and", "or", "xor"}
_CONDITIONS = {
    "e": "eq",
    "ne": "ne",
    "l": "lt",
    "le": "le",
    "g": "gt",
    "ge": "ge",
    "b": "ltu",
    "be": "leu",
    "a": "gtu",
    "ae": "geu",
}
_TRAPS = {"int3", "int1", "int", "ud0", "ud1", "ud2", "hlt", "retf", "retfq", "iretd", "iretq"}

JUMP_FORMS = (
    JumpForm(0xFF, 0xE9, 5, (Field(8, 32, signed=True),)),
    JumpForm(0xFF, 0xEB, 2, (Field(8, 8, signed=True),)),
)


def effects(instruction: Instruction) -> list[Effect]:
    end = instruction.end
    # The processor adds the next instruction's address, which is all that `rip` ever means here.
    operands = instruction.operands.replace("rip", str(end)).split(", ")
    mnemonic = instruction.mnemonic.removeprefix("notrack ").removeprefix("bnd ")
    match mnemonic, *operands:
        case ["nop" | "endbr64", *_]:
            return []
        case ["mov", *_] if any(map(_SYSTEM_REGISTER.fullmatch, operands)):
            return [Trap()]
        case ["mov" | "movabs" | "movzx", target, source]:
            return _write(target, _read(source))
        case ["movsx" | "movsxd", target, source]:
            return _write(target, extend(_read(source), _bits(source), signed=True))
        case ["lea", target, source]:
            return _write(target, _address(source))
        case ["push", source] if _bits(source) == 64:
            return _push(_read(source))
        case ["pop", target] if _bits(target) == 64:
            return [*_pop("popped"), *_write(target, "popped")]
        case ["leave", _]:
            return [Assign("rsp", "rbp"), *_pop("rbp")]
        case ["ret", ""]:
            return [*_pop("popped"), Jump("popped")]
        case ["call", target]:
            return [Jump(_read(target)), *_push(end)]
        case ["jmp", target]:
            return [Jump(_read(target))]
        case [name, target] if name.startswith(("j", "loop")):
            return [Jump(_read(target), flags_say(_CONDITIONS.get(name[1:])))]
        case ["syscall", _]:
            return [SystemCall(), Assign("rcx", end), Assign("r11", None)]
        case ["cmp", left, right]:
            return compare(_read(left), _read(right), _bits(left))
        case ["test", left, right]:
            value = _read(left) if left == right else Operation("and", _read(left), _read(right))
            return compare(value, 0, _bits(left))
        case ["xor" | "sub", target, source] if target == source:
            return [*_write(target, 0), *compare(0, 0)]
        case ["inc" | "dec", target]:
            return _arithmetic("add", target, 1 if mnemonic == "inc" else -1)
        case [name, target, source] if name in _ARITHMETIC:
            return _arithmetic(name, target, _read(source))
        case ["pushfq", _]:
            return _push(None)
        case ["popfq", _]:
            return [Unmodeled(), *_pop("popped"), *compare(None, None)]  # may set the trap flag
        case [name, *_] if name in _TRAPS or name.startswith(("ret", "enter", "push", "pop")):
            return [Trap()]
    changed = operands[:2] if mnemonic in ("xchg", "xadd") else operands[:1]
    lost = [effect for operand in changed for effect in _write(operand, None)]
    return [Unmodeled(), *lost, *compare(None, None)]


def _arithmetic(operator: str, target: str, source: Expression) -> list[Effect]:
    result = Operation(operator, _read(target), source)
    if operator == "sub":
        flags = compare(_read(target), source, _bits(target))
    else:
        flags = zero_flag(result, _bits(target))
    return [*flags, *_write(target, result)]


def _push(value: Expression) -> list[Effect]:
    return [Store(plus("rsp", -8), value), Assign("rsp", plus("rsp", -8))]


def _pop(register: str) -> list[Effect]:
    return [Assign(register, Load("rsp")), Assign("rsp", plus("rsp", 8))]


def _bits(operand: str) -> int:
    if operand in _REGISTERS:
        return _REGISTERS[operand][1]
    return _BITS.get(operand.partition(" ")[0], 64)


def _address(operand: str) -> Expression:
    memory = _MEMORY.fullmatch(operand)
    if memory is None or memory[2]:
        return None
    address: Expression = 0
    for term in memory[3].replace(" - ", " + -").split(" + "):
        name, _, scale = term.partition("*")
        value = Operation("mul", _read(name), int(scale)) if scale else _read(name)
        address = plus(address, value)
    return address


def _read(operand: str) -> Expression:
    if operand in _REGISTERS:
        return extend(*_REGISTERS[operand])
    if "[" in operand:
        return Load(_address(operand), _bits(operand) // 8)
    return number(operand)


def _write(operand: str, value: Expression) -> list[Effect]:
    if operand in _REGISTERS:
        register, bits = _REGISTERS[operand]
        if bits >= 32:
            return [Assign(register, extend(value, bits))]
        kept = Operation("and", register, -1 << bits)
        return [Assign(register, Operation("or", kept, extend(value, bits)))]
    if operand in _HIGH_BYTES:
        return [Assign("discarded", value), Assign(_HIGH_BYTES[operand], None)]
    if "[" in operand:
        return [Store(_address(operand), value, _bits(operand) // 8)]
    return []
