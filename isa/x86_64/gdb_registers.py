"""x86_64 as gdb sees it."""

from rewritelab.isa.gdb_target import Register, Target, named, numbered

_X87 = {
    "fctrl": "fpcw",
    "fstat": "fpsw",
    "ftag": "fptag",
    "fiseg": "fcs",
    "fioff": "fip",
    "foseg": "fds",
    "fooff": "fdp",
    "fop": "fop",
}

TARGET = Target(
    architecture="i386:x86-64",
    unicorn_module="x86_const",
    unicorn_prefix="UC_X86_REG_",
    features={
        "i386.core": (
            *named("rax rbx rcx rdx rsi rdi"),
            *named("rbp rsp", type="data_ptr"),
            *named("r8 r9 r10 r11 r12 r13 r14 r15"),
            Register("rip", type="code_ptr"),
            Register("eflags", 32, "status"),
            *named("cs ss ds es fs gs", 32),
            *numbered("st", 8, 80, "i387_ext"),
            *(Register(name, 32, unicorn=other) for name, other in _X87.items()),
        ),
        "i386.sse": (*numbered("xmm", 16, 128, "vector"), Register("mxcsr", 32)),
        "i386.linux": (Register("orig_rax", unicorn=None),),
        "i386.segments": named("fs_base gs_base"),
    },
    flags={"status": {"CF": 0, "PF": 2, "AF": 4, "ZF": 6, "SF": 7, "IF": 9, "DF": 10, "OF": 11}},
)
