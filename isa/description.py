"""What Python code may know about an ISA. Each ISA's folder fills in one `Isa`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import capstone


@dataclass(frozen=True)
class Isa:
    name: str
    aliases: tuple[str, ...]
    elf_machine: int
    debian_architecture: str
    capstone_architecture: str
    capstone_modes: tuple[str, ...]
    instruction_alignment: int
    stack_pointer: str
    link_register: str | None
    """Where a call leaves its return address; None if on the stack."""
    argument_registers: tuple[str, ...]
    syscall_number_register: str
    syscall_argument_registers: tuple[str, ...]
    syscall_result_register: str
    syscall_numbers: Mapping[str, int] = field(compare=False)
    """Only those that Python code needs."""
    frame_pointer_bias: int = 0
    """How far above the saved frame pointer a function's own frame pointer points."""
    general_registers_flags: tuple[str, ...] = ()
    """Keep a compiler from floating-point and vector registers."""
    kernel_headers: str = ""
    """The name of its folder among the compiler's copies of Linux's headers."""
    syscall_mnemonic: str = ""
    register_spellings: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Other names by which inline assembly knows the registers of a system call."""
    has_hidden_register: bool = False
    """Whether a defense can have an address in a register that never reaches memory."""

    def register_named(self, name: str) -> str:
        return self.register_spellings.get(name, name)

    @property
    def triple(self) -> str:
        return f"{self.name}-linux-gnu"

    def disassembler(self) -> "capstone.Cs":
        import capstone  # slow to import, and most commands never need it

        mode = sum(getattr(capstone, name) for name in self.capstone_modes)
        return capstone.Cs(getattr(capstone, self.capstone_architecture), mode)

    def __str__(self) -> str:
        return self.name
