"""Whatever the walk claims to know about a few instructions, Unicorn's processor confirms."""

import importlib
import random
from itertools import pairwise

import pytest
import unicorn

from rewritelab.attacks.symbolic import Fault, Machine
from rewritelab.attacks.walk import Code, execute
from rewritelab.isa.elf import read_elf
from tests.support.victims import notepad

DATA = range(0x100_0000_0000, 0x100_0000_1000)
RUN_LENGTH = 3
PROCESSORS = {
    "x86_64": (
        (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64, "x86", "rip"),
        [f"r{name}" for name in ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp", *range(8, 16))],
    ),
    "aarch64": (
        (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM, "arm64", "pc"),
        ["sp", *(f"x{n}" for n in range(31))],
    ),
    "riscv64": (
        (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV64, "riscv", "pc"),
        [
            "ra",
            "sp",
            *(f"{c}{n}" for c, end in (("a", 8), ("s", 12), ("t", 7)) for n in range(end)),
        ],
    ),
}


def predict(code, machine, address):
    """Where a few instructions lead, or None if the walk would not be sure."""
    for _ in range(RUN_LENGTH):
        decoded = code.at(address)
        try:
            onward = execute(machine, *decoded) if decoded else []
        except Fault:
            return None
        if machine.guesses or len(onward) != 1 or onward[0] is None:
            return None
        [address] = onward
    return address if code.at(address) else None


def is_undocumented(instruction, processor):
    """x86 has a second encoding of `test`, which processors run and Unicorn does not."""
    encoding = processor.mem_read(instruction.address, instruction.size)
    return instruction.mnemonic == "test" and any(
        opcode in (0xF6, 0xF7) and operand >> 3 & 7 == 1 for opcode, operand in pairwise(encoding)
    )


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_predictions_match_the_processor(isa, level):
    (architecture, mode, family, counter), names = PROCESSORS[isa.name]
    constants = importlib.import_module(f"unicorn.{family}_const")
    ids = {n: getattr(constants, f"UC_{family}_REG_{n}".upper()) for n in [*names, counter]}
    elf = read_elf(notepad(isa, level))
    code, chance = Code(elf, 0), random.Random(1)
    processor = unicorn.Uc(architecture, mode)
    processor.mem_map(0, 1 << 20)
    processor.mem_map(DATA.start, len(DATA))
    for segment in elf.segments:
        processor.mem_write(segment.address, elf.contents(segment))
    data = chance.randbytes(len(DATA))
    memory = dict(zip(DATA, data, strict=True))

    compared = 0
    for start in [*code.addresses()] * 2:
        pointer = DATA.start + 1024 + 16 * chance.randrange(64)
        values = (0, 1, 32, 2**31, 2**64 - 1, chance.getrandbits(64), pointer, pointer + 64)
        before = {name: chance.choice(values) for name in names} | {isa.stack_pointer: pointer}
        machine = Machine(dict(before), DATA, payload=memory)
        end = predict(code, machine, start)
        if end is None or any(is_undocumented(i, processor) for i in machine.trace):
            continue
        processor.mem_write(DATA.start, data)
        for name, value in before.items():
            processor.reg_write(ids[name], value)
        listing = [str(instruction) for instruction in machine.trace]
        try:
            processor.emu_start(start, 1 << 21, count=RUN_LENGTH)
        except unicorn.UcError as fault:
            pytest.fail(f"{listing}: {fault}")
        known = {name: machine.registers[name] for name in names} | {counter: end}
        known = {name: value for name, value in known.items() if value is not None}
        assert {name: processor.reg_read(ids[name]) for name in known} == known, listing
        for at, (first, size, value) in machine.stored.items():
            if value is not None:
                assert processor.mem_read(at, 1)[0] == value.to_bytes(size, "little")[at - first]
        compared += 1
    assert compared > 150
