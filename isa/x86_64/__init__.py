"""x86_64 as Python code sees it."""

from rewritelab.isa.description import Isa

ISA = Isa(
    name="x86_64",
    aliases=("amd64", "x86-64"),
    elf_machine=62,
    debian_architecture="amd64",
    capstone_architecture="CS_ARCH_X86",
    capstone_modes=("CS_MODE_64",),
    instruction_alignment=1,
    stack_pointer="rsp",
    link_register=None,
    argument_registers=("rdi", "rsi", "rdx", "rcx", "r8", "r9"),
    syscall_number_register="rax",
    syscall_argument_registers=("rdi", "rsi", "rdx", "r10", "r8", "r9"),
    syscall_result_register="rax",
    syscall_numbers={"read": 0, "write": 1, "exit_group": 231},
    general_registers_flags=("-mgeneral-regs-only",),
    kernel_headers="x86-linux-any",
    syscall_mnemonic="syscall",
    register_spellings={
        **{f"{size}{name}": f"r{name}" for name in ("ax", "di", "si", "dx") for size in ("", "e")},
        **{f"{name}d": name for name in ("r8", "r9", "r10")},
    },
    has_hidden_register=True,  # the base of gs
)
