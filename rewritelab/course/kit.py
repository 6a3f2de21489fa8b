"""All that a student's solution.py needs. docs/course.md describes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rewritelab.attacks.model import Channel
from rewritelab.attacks.symbolic import Fault, Machine, Stack
from rewritelab.attacks.victims.ledger import Ledger
from rewritelab.attacks.victims.notepad import Notepad
from rewritelab.attacks.victims.publisher import Publisher
from rewritelab.attacks.walk import Code, execute, jump_of
from rewritelab.isa.elf import ElfFile

__all__ = ["Ledger", "Notepad", "Publisher", "Target", "p64", "show_frame", "u64"]

_SHOWN_WORDS = 12


def p64(*words: int) -> bytes:
    """Words as they lie in memory."""
    return b"".join((word % 2**64).to_bytes(8, "little") for word in words)


def u64(data: bytes) -> int:
    """The first word of some memory."""
    return int.from_bytes(data[:8], "little")


def show_frame(notepad: Notepad) -> None:
    """Prints the first words past an empty draft, and writes them back to have them drawn."""
    notepad.edit()
    memory, shown = b"", 0
    while shown < _SHOWN_WORDS:
        word = notepad.read(len(memory), 8)
        if shown or u64(word):
            print(f"offset {len(memory):4}: {u64(word):#x}")
            shown += 1
        memory += word
    notepad.write(0, memory)
    notepad.save()
    notepad.quit()


@dataclass(frozen=True)
class Target(Channel):
    """A running victim, and the attacker's own copy of its file.

    `send`, `recv` and `recvuntil` talk to the victim; receiving raises EOFError once it has ended.
    All else knows only the file, so its addresses lack the base.
    """

    probe: Callable[[bytes], bytes]
    """Gives a password to a new worker of the gate, and returns the reply. Each counts."""
    moved: Callable[[int], int]
    """Where the defended file has the instruction that the plain one has at an address."""
    answers: Mapping[str, Any]
    """Your answers.toml."""
    elf: ElfFile

    @property
    def isa(self) -> str:
        return self.elf.isa.name

    @property
    def region(self) -> range:
        """The addresses that the file reserves for randomized code."""
        unusable = (each for each in self.elf.segments if not each.flags)
        return next((range(s.address, s.address + s.size) for s in unusable), range(0))

    def symbol(self, name: str) -> int:
        """The address of a function or a global. For a moved function, that of its trampoline."""
        for symbol in self.elf.symbols:
            if symbol.name == name:
                return symbol.address
        raise KeyError(f"the victim has no symbol {name!r}")

    def code(self, address: int, size: int) -> bytes:
        return Code(self.elf, 0).bytes_at(address, size)

    def jump_target(self, address: int, code: bytes) -> int:
        """Where the first jump leads in some code that lies at `address`."""
        decoder = Code(self.elf, 0)
        machine = Machine({self.elf.isa.stack_pointer: Stack(0)}, range(0), reach=0)
        at = address
        while decoded := decoder.decode(code[at - address :], at):
            try:
                onward = execute(machine, *decoded)
            except Fault:
                break
            if jump_of(decoded[1]) and onward and isinstance(onward[0], int):
                return onward[0]
            at = decoded[0].end
        raise ValueError(f"the code at {address:#x} has no direct jump: {code.hex(' ')}")
