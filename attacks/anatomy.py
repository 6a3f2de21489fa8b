"""Which code in the attacker's own copy is the program's, and which a rewriter added.

A rewritten file lists where each function's body went (rewriters/manifest.h). Only that list is
read here, and not the name of the defense that follows it.
"""

import struct
from dataclasses import dataclass
from functools import cached_property

from rewritelab.attacks.model import AttackBroken
from rewritelab.isa.elf import ElfFile, Symbol

_ADDED_CODE = ".rewritelab.text"
_HOOK = ".rewritelab.text.hook"
_MANIFEST = ".rewritelab"
_STUBS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_COUNT = struct.Struct("<4xI")
_MOVE = struct.Struct("<QQ4xI4x")


def _bodies(elf: ElfFile) -> dict[int, range]:
    """Those that moved, by their function's address."""
    section = elf.section(_MANIFEST)
    data = elf.contents(section) if section else bytes(_COUNT.size)
    try:
        moves = _MOVE.iter_unpack(data[_COUNT.size :][: _COUNT.unpack_from(data)[0] * _MOVE.size])
    except struct.error:
        raise AttackBroken(f"the {_MANIFEST} section of its own copy is damaged") from None
    return {address: range(moved, moved + size) for address, moved, size in moves if size}


def _added_code(elf: ElfFile) -> range:
    section = elf.section(_ADDED_CODE)
    return range(section.address, section.address + section.file_size) if section else range(0)


def has_hook(elf: ElfFile) -> bool:
    """Whether its system calls are replaced by detours once it runs."""
    return elf.section(_HOOK) is not None


def runtime_of(elf: ElfFile) -> range:
    """The added code below the first moved function, before any load bias."""
    added = _added_code(elf)
    bodies = (body.start for body in _bodies(elf).values() if body.start in added)
    return range(added.start, min(bodies, default=added.stop))


@dataclass(frozen=True)
class Function:
    name: str
    place: range
    """Where pointers to it and into it lead."""
    body: range
    """The same as `place`, unless it was moved."""


@dataclass(frozen=True)
class Image:
    """The attacker's copy, as if loaded at `base`."""

    elf: ElfFile
    base: int

    @cached_property
    def functions(self) -> tuple[Function, ...]:
        moved = {
            address: range(self.base + body.start, self.base + body.stop)
            for address, body in _bodies(self.elf).items()
        }
        return tuple(
            Function(symbol.name, self._span(symbol), moved.get(symbol.address, self._span(symbol)))
            for symbol in self.elf.symbols
            if symbol.is_function
        )

    def span(self, name: str) -> range:
        for symbol in self.elf.symbols:
            if symbol.name == name:
                return self._span(symbol)
        raise AttackBroken(f"its own copy has no symbol {name}")

    def address(self, name: str) -> int:
        return self.span(name).start

    def holds(self, address: int) -> bool:
        return any(0 <= address - self.base - s.address < s.size for s in self.elf.segments)

    def function_at(self, address: int) -> Function | None:
        return next((f for f in self.functions if address in f.place or address in f.body), None)

    def is_library_stub(self, address: int) -> bool:
        """Whether it leads on to a library's function, at an address that the file cannot tell."""
        sections = filter(None, map(self.elf.section, _STUBS))
        return any(0 <= address - self.base - each.address < each.file_size for each in sections)

    def is_scaffolding(self, address: int) -> bool:
        """Whether it is in a trampoline, a stub or the runtime, and so in no function's body."""
        if function := self.function_at(address):
            return address not in function.body
        return address - self.base in _added_code(self.elf)

    def describe(self, address: int) -> str:
        """Names an address in the image whatever the base; `name'` is a moved body."""
        if function := self.function_at(address):
            moved = address not in function.place
            distance = address - (function.body if moved else function.place).start
            return function.name + "'" * moved + (f"+{distance:#x}" if distance else "")
        return f"base+{address - self.base:#x}" if self.holds(address) else f"{address:#x}"

    def _span(self, symbol: Symbol) -> range:
        return range(self.base + symbol.address, self.base + symbol.address + symbol.size)
