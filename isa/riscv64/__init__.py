"""riscv64 as Python code sees it."""

from rewritelab.isa.description import Isa

ISA = Isa(
    name="riscv64",
    aliases=("rv64",),
    elf_machine=243,
    debian_architecture="riscv64",
    capstone_architecture="CS_ARCH_RISCV",
    capstone_modes=("CS_MODE_RISCV64", "CS_MODE_RISCVC"),
    instruction_alignment=2,
    stack_pointer="sp",
    link_register="ra",
    argument_registers=("a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7"),
    syscall_number_register="a7",
    syscall_argument_registers=("a0", "a1", "a2", "a3", "a4", "a5"),
    syscall_result_register="a0",
    syscall_numbers={"read": 63, "write": 64, "exit_group": 94},
    frame_pointer_bias=16,
    general_registers_flags=("-march=rv64imac", "-mabi=lp64"),
    kernel_headers="riscv-linux-any",
    syscall_mnemonic="ecall",
    register_spellings={f"x{10 + n}": f"a{n}" for n in range(8)},
)
