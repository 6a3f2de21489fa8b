"""Edits a correct rewrite into the output of a rewriter that has one fault.

Every edit keeps the layout, and fails if its place is not found: a fault that was never put in
must not look like a judge that is blind, or like one that works.
"""

import re
import subprocess
from typing import NamedTuple

from rewritelab.isa.elf import read_elf
from rewritelab.oracles.locations import _mapped
from rewritelab.rewriters import read_manifest


class Instruction(NamedTuple):
    address: int
    size: int
    text: str


def bytes_at(elf, address, size):
    segment = next(s for s in elf.segments if 0 <= address - s.address < s.file_size)
    return elf.contents(segment)[address - segment.address :][:size]


class Mutant:
    def __init__(self, program, correct):
        self.original, self.correct = read_elf(program), read_elf(correct)
        self.isa = self.original.isa
        self.data = bytearray(self.correct.data)

    def pick(self, **by_isa):
        return by_isa[self.isa.name]

    def symbol(self, name):
        return next(symbol for symbol in self.original.symbols if symbol.name == name)

    def offset(self, address):
        segment = next(s for s in self.correct.segments if 0 <= address - s.address < s.file_size)
        return segment.offset + address - segment.address

    def read(self, address, size):
        return bytes(self.data[self.offset(address) :][:size])

    def write(self, address, data):
        start = self.offset(address)
        self.data[start : start + len(data)] = data

    def _matches(self, elf, pattern, address, size):
        disassembler = self.isa.disassembler()
        disassembler.skipdata = True
        code = bytes_at(elf, address, size) if size else b""
        listing = (
            Instruction(at, length, f"{name} {operands}".strip())
            for at, length, name, operands in disassembler.disasm_lite(code, address)
        )
        return [each for each in listing if re.fullmatch(pattern, each.text)]

    def find_original(self, name, pattern):
        symbol = self.symbol(name)
        return self._matches(self.original, pattern, symbol.address, symbol.size)

    def find(self, name, pattern):
        """Matches in a function's moved body, and then in what stayed in place."""
        address = self.symbol(name).address
        function = next(f for f in read_manifest(self.correct).functions if f.address == address)
        found = self._matches(self.correct, pattern, function.moved_address, function.moved_size)
        found += self._matches(self.correct, pattern, function.address, function.size)
        assert found, f"{name} has no `{pattern}`"
        return found

    def find_system_call(self, name):
        """The function's only one, in its body, in a stub or where it was."""
        pattern = r"syscall|svc #0|ecall"
        (original,) = self.find_original(name, pattern)
        text = self.correct.section(".rewritelab.text")
        first = min(f.moved_address for f in read_manifest(self.correct).functions if f.moved_size)
        calls = self._matches(self.correct, pattern, first, text.address + text.file_size - first)
        moved = (c for c in calls if _mapped(self.correct, c.address)[0] == original.address)
        return next(moved, original)

    def assemble(self, text):
        file = self.correct.path.with_name("patch.o")
        command = [f"{self.isa.triple}-gcc", "-c", "-x", "assembler", "-", "-o", file]
        subprocess.run(command, input=f"{text}\n", text=True, check=True)
        subprocess.run([f"{self.isa.triple}-objcopy", "-Obinary", "-j.text", file], check=True)
        return file.read_bytes()

    def overwrite(self, instruction, text):
        code = self.assemble(text) if text else b""
        filler = self.pick(x86_64=b"\x90", aarch64=b"\x1f\x20\x03\xd5", riscv64=b"\x01\x00")
        assert len(code) <= instruction.size, f"`{text}` does not fit over `{instruction.text}`"
        self.write(instruction.address, (code + filler * instruction.size)[: instruction.size])

    def replace(self, name, pattern, text, which=0):
        """Puts assembly, or no-ops if there is none, over one matching instruction."""
        self.overwrite(self.find(name, pattern)[which], text)

    def add(self, address, amount):
        """Changes a field of the 32-bit word there."""
        word = int.from_bytes(self.read(address, 4), "little") + amount
        self.write(address, (word % 2**32).to_bytes(4, "little"))

    def trap(self, address):
        """What a place that was not pinned holds."""
        self.write(address, self.pick(x86_64=b"\xcc", aarch64=bytes(4), riscv64=bytes(2)))

    def patch_text(self, old, new):
        assert self.data.count(old) == 1
        self.data = self.data.replace(old, new)

    def save(self):
        assert self.data != self.correct.data
        assert len(self.data) == len(self.correct.data)
        path = self.correct.path.with_name("broken")
        path.write_bytes(self.data)
        path.chmod(0o755)
        return path
