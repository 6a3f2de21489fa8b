"""aarch64 as gdb sees it."""

from rewritelab.isa.gdb_target import Register, Target, named, numbered

TARGET = Target(
    architecture="aarch64",
    unicorn_module="arm64_const",
    unicorn_prefix="UC_ARM64_REG_",
    features={
        "aarch64.core": (
            *numbered("x", 31),
            Register("sp", type="data_ptr"),
            Register("pc", type="code_ptr"),
            Register("cpsr", 32, "status", "nzcv"),
        ),
        "aarch64.fpu": (*numbered("v", 32, 128, "vector"), *named("fpsr fpcr", 32)),
        "aarch64.tls": (Register("tpidr", type="data_ptr", unicorn="tpidr_el0"),),
    },
    flags={"status": {"V": 28, "C": 29, "Z": 30, "N": 31}},
)
