"""Disassembly for a reader: every byte is shown, and jumps name where they go."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from rewritelab.attacks.symbolic import Fault, Machine
from rewritelab.attacks.walk import Code, execute, jump_of
from rewritelab.isa.effects import Effect, SystemCall, Trap
from rewritelab.isa.elf import ElfFile
from rewritelab.rewriters.manifest import read_manifest


@dataclass(frozen=True)
class Line:
    address: int
    size: int
    text: str


class Listing:
    def __init__(self, elf: ElfFile) -> None:
        self._code = Code(elf, 0)
        self._names = {each.address: each.name for each in elf.symbols if each.is_function}
        manifest = read_manifest(elf)
        for each in manifest.functions if manifest else ():
            if each.moved_size and each.address in self._names:
                self._names[each.moved_address] = f"new {self._names[each.address]}"

    def lines(self, span: range) -> Iterator[Line]:
        address = span.start
        # Constants are carried along, since a far jump takes two instructions.
        machine = Machine({}, range(0), reach=0)
        while address < span.stop:
            line = self._line(address, machine)
            yield line
            address += line.size

    def bytes_of(self, line: Line) -> bytes:
        return self._code.bytes_at(line.address, line.size)

    def calls(self, line: Line) -> bool:
        """Whether it is a system call."""
        return any(isinstance(effect, SystemCall) for effect in self._effects(line.address))

    def traps(self, line: Line) -> bool:
        """Bytes that are no instruction do too."""
        effects = self._effects(line.address)
        return not self._code.at(line.address) or any(isinstance(e, Trap) for e in effects)

    def _effects(self, address: int) -> list[Effect]:
        decoded = self._code.at(address)
        return decoded[1] if decoded else []

    def _line(self, address: int, machine: Machine) -> Line:
        decoded = self._code.at(address)
        if decoded is None:
            size = self._code.isa.instruction_alignment
            return Line(address, size, f"(bytes {self._code.bytes_at(address, size).hex(' ')})")
        instruction, effects = decoded
        target = name = None
        with suppress(Fault):
            target = next(iter(execute(machine, instruction, effects)), None)
        if jump_of(effects):
            machine.registers.clear()
        else:
            target = None
        if isinstance(target, int):
            name = "runtime" if target in self._code.runtime else self._names.get(target)
            if name is None and f"{target:#x}" not in instruction.operands:
                name = f"{target:#x}"  # Capstone gives some as distances
        text = f"{instruction} <{name}>" if name else str(instruction)
        return Line(address, instruction.size, text)
