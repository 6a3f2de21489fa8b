"""Which dynamic musl programs can be rewritten soundly.

musl's libc is its loader. The kernel opens that by an absolute path, so it cannot be rewritten, and
the runtime cannot get in front of signal handlers: they would see moved addresses. musl also has no
IFUNC to start a library's runtime in time. What remains is a program alone with libc. None of its
code runs before its entry point, so it starts as a static program does.
"""

from rewritelab.isa.elf import ElfFile
from rewritelab.isa.errors import Refusal

_WAYS_TO_A_HANDLER = ("sigaction", "signal", "sigset", "syscall", "dlopen", "dlsym")
"""As the ends of names, so that `bsd_signal` counts too."""


def check_musl_program(program: ElfFile) -> None:
    if obstacle := _obstacle(program):
        reason = f"its loader is not glibc's but musl's, and {obstacle}; link it static"
        raise Refusal.of(program.path, reason)


def _obstacle(program: ElfFile) -> str | None:
    for name in program.needed:
        if name != "libc.so" and not name.startswith("libc.musl-"):
            return f"it needs {name}"
    names = program.section(".dynstr")
    if names is None:
        return "it has no section headers"
    for name in _WAYS_TO_A_HANDLER:
        if f"{name}\0".encode() in program.contents(names):
            return f"it may install a signal handler through {name}"
    return None
