"""riscv64 as gdb sees it."""

from rewritelab.isa.gdb_target import Register, Target, named, numbered

TARGET = Target(
    architecture="riscv:rv64",
    unicorn_module="riscv_const",
    unicorn_prefix="UC_RISCV_REG_",
    features={
        "riscv.cpu": (
            Register("zero", unicorn=None),
            Register("ra", type="code_ptr"),
            *named("sp gp tp", type="data_ptr"),
            *named("t0 t1 t2"),
            Register("fp", type="data_ptr", unicorn="s0"),
            *named("s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6"),
            Register("pc", type="code_ptr"),
        ),
        "riscv.fpu": (*numbered("f", 32, type="ieee_double"), *named("fflags frm fcsr", 32)),
    },
    flags={},
)
