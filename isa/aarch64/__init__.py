"""aarch64 as Python code sees it."""

from rewritelab.isa.description import Isa

ISA = Isa(
    name="aarch64",
    aliases=("arm64",),
    elf_machine=183,
    debian_architecture="arm64",
    capstone_architecture="CS_ARCH_ARM64",
    capstone_modes=("CS_MODE_ARM",),
    instruction_alignment=4,
    stack_pointer="sp",
    link_register="x30",
    argument_registers=("x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7"),
    syscall_number_register="x8",
    syscall_argument_registers=("x0", "x1", "x2", "x3", "x4", "x5"),
    syscall_result_register="x0",
    syscall_numbers={"read": 63, "write": 64, "exit_group": 94},
    general_registers_flags=("-mgeneral-regs-only", "-mno-outline-atomics"),
    kernel_headers="aarch64-linux-any",
    syscall_mnemonic="svc",
    register_spellings={f"w{n}": f"x{n}" for n in range(9)},
)
