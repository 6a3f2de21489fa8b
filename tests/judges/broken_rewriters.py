"""Rewriters with one fault each, as edits of what `shadow-stack` writes.

Each names the sign that its fault must leave, so that none is caught for a slip in the edit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rewritelab.isa import ISAS
from tests.judges.mutation import bytes_at

CONFORMANCE = "rewriting/conformance.c"
WORKLOAD = Path(__file__).with_name("workload.c")


@dataclass(frozen=True)
class BrokenRewriter:
    edit: Callable
    guest: str | Path
    sign: str
    """A pattern for the places of the differences, the signal and stderr, one to a line."""
    isas: tuple


BROKEN = []


def broken(guest, sign, only=None):
    def register(edit):
        isas = tuple(isa for isa in ISAS if only is None or isa.name in only.split())
        BROKEN.append(BrokenRewriter(edit, guest, sign, isas))
        return edit

    return register


RESTORE = {
    "x86_64": r"mov r11, qword ptr gs:\[esp - 0x5a5[08]\]",
    "aarch64": r"ldp x16, x17, .*",
    "riscv64": r"ld t2, 8\(sp\)",
}
SYSCALL = r"syscall|svc #0|ecall"
CHECK_BRANCH = r"jrcxz .*|cbz x16, .*|beq t[15], ra, .*"
CRASH = r"SIG(ILL|TRAP)"


def _skip_restore(mutant, function, which):
    instead = mutant.pick(x86_64="", aarch64="ldr x16, [sp], 16", riscv64="")
    mutant.replace(function, mutant.pick(**RESTORE), instead, which)


@broken(CONFORMANCE, r"copy_and_check: register (11|17|7) ")
def entry_clobbers_a_register(mutant):
    _skip_restore(mutant, "probe_return", 0)


@broken(CONFORMANCE, r"copy_and_check: register (11|17|7) ")
def return_clobbers_a_register(mutant):
    _skip_restore(mutant, "probe_return", 1)


@broken(CONFORMANCE, r"indirect_tail_call: register (11|17|7) ")
def tail_call_clobbers_a_register(mutant):
    _skip_restore(mutant, "probe_indirect_2", 1)


@broken(CONFORMANCE, r"copy_and_check: register (11|16|7) ")
def restores_from_the_wrong_slot(mutant):
    wrong = mutant.pick(
        x86_64="mov %gs:-0x5a50(%esp), %r11",
        aarch64="ldp x17, x16, [sp], 16",
        riscv64="ld t2, 0(sp)",
    )
    mutant.replace("probe_return", mutant.pick(**RESTORE), wrong, 1)


@broken(CONFORMANCE, r"copy_and_check: register (11|16|7) ")
def restores_half_a_register(mutant):
    half = mutant.pick(
        x86_64="mov %gs:-0x5a50(%esp), %r11d",
        aarch64="ldp w16, w17, [sp], 16",
        riscv64="lw t2, 8(sp)",
    )
    mutant.replace("probe_return", mutant.pick(**RESTORE), half)


@broken(CONFORMANCE, r"copy_and_check: flags", only="x86_64 aarch64")
def check_clobbers_the_flags(mutant):
    compare = mutant.pick(x86_64="stc; adc %r11, %rcx", aarch64="subs x16, x16, x30")
    mutant.replace("probe_return", r"lea rcx, .*|eor x16, .*", compare)


@broken(CONFORMANCE, r"unknown_syscall: flags", only="x86_64 aarch64")
def filter_clobbers_the_flags(mutant):
    compare = mutant.pick(x86_64="mov %eax, %ecx; sub $13, %ecx", aarch64="subs x8, x8, 134")
    mutant.replace("probe_any_syscall", r"lea ecx, .*|sub x8, .*", compare)


@broken(CONFORMANCE, r"copy_and_check: vector word")
def spills_to_a_vector_register(mutant):
    spill, restore = mutant.pick(
        x86_64=("movq %r11, %xmm15", "movq %xmm15, %r11"),
        aarch64=("mov v31.d[1], x16", "mov x16, v31.d[1]"),
        riscv64=("fmv.d.x ft11, t2", "fmv.x.d t2, ft11"),
    )
    mutant.replace("probe_return", r"mov .*gs:.*, r11|stp x16, x17, .*|sd t2, .*", spill)
    mutant.replace("probe_return", mutant.pick(**RESTORE), restore)
    if mutant.isa.name == "aarch64":
        # With one register spilled, this entry and its check do without the mirror.
        mutant.replace("probe_return", r"add x17, sp, .*", "")
        mutant.replace("probe_return", r"str x30, \[x16.*", "")
        _never_fire(mutant, "probe_return")


@broken(CONFORMANCE, r"copy_and_check: red zone", only="x86_64")
def spills_to_the_red_zone(mutant):
    mutant.replace("probe_return", r"mov .*gs:.*, r11", "mov %r11, -8(%rsp)")
    mutant.replace("probe_return", RESTORE["x86_64"], "mov -8(%rsp), %r11")


@broken(CONFORMANCE, r"is_sigaction: red zone", only="x86_64")
def calls_the_runtime_on_the_red_zone(mutant):
    mutant.replace("probe_any_syscall", r"lea rsp, \[rsp - .*", "lea -8(%rsp), %rsp")
    mutant.replace("probe_any_syscall", r"lea rsp, \[rsp \+ .*", "lea 8(%rsp), %rsp")


@broken(CONFORMANCE, r"CHECK: shadow-stack|SIGSEGV")
def leaves_the_stack_unbalanced(mutant):
    release = r"lea rsp, \[rsp \+ .*|ldp x16, x30, .*|addi sp, sp, 0x10"
    instead = mutant.pick(x86_64="", aarch64="ldp x16, x30, [sp]", riscv64="")
    which = mutant.pick(x86_64=0, aarch64=0, riscv64=1)
    mutant.replace("probe_any_syscall", release, instead, which)


@broken(CONFORMANCE, r"unknown_syscall: register")
def filter_changes_the_syscall_number(mutant):
    pattern = r"lea ecx, .*|add x8, x8, .*|addi a7, a7, 0x86"
    # getpid becomes getuid or getppid: a call that the engine lacks would read `untestable`.
    instead = mutant.pick(
        x86_64="lea 63(%rax), %ecx; xchg %eax, %ecx",
        aarch64="add x8, x8, 135",
        riscv64="addi a7, a7, 135",
    )
    mutant.replace("probe_any_syscall", pattern, instead)


@broken(CONFORMANCE, r"relative_load: register (0|10) ")
def wrong_displacement(mutant):
    load = mutant.find("probe_load", r"mov rax, .*rip.*|ldr x0, .*|ld a0, .*")[0]
    eight = mutant.pick(x86_64=8, aarch64=1 << 10, riscv64=8 << 20)
    mutant.add(load.address + load.size - 4, eight)


@broken(CONFORMANCE, r"relative_load: register|SIGSEGV")
def copies_a_relative_instruction_unchanged(mutant):
    pattern = r"mov rax, .*rip.*|adrp x0, .*|auipc a0, .*"
    (old,) = mutant.find_original("probe_load", pattern)
    code = bytes_at(mutant.original, old.address, old.size)
    mutant.write(mutant.find("probe_load", pattern)[0].address, code)


@broken(CONFORMANCE, CRASH)
def misses_a_jump_table_target(mutant):
    (last_case,) = mutant.find_original("probe_table", r".*[ #]0x67")
    mutant.trap(last_case.address)


@broken(CONFORMANCE, r"jump_table: register (0|10) ")
def repeats_a_jump_table_entry(mutant):
    table = mutant.symbol("table")
    width = table.size // 4
    mutant.write(table.address + 3 * width, mutant.read(table.address + 2 * width, width))


@broken(CONFORMANCE, CRASH)
def misses_a_function_pointer(mutant):
    mutant.trap(mutant.symbol("probe_callee").address)


@broken(CONFORMANCE, CRASH)
def misses_a_return_site(mutant):
    (call,) = mutant.find_original("drive_leaf", r"(call|bl|jal) .*")
    mutant.trap(call.address + call.size)


@broken(WORKLOAD, r"\Astdout")
def drops_a_write(mutant):
    mutant.replace("put_byte", SYSCALL, "")


@broken(WORKLOAD, r"\Astdout")
def doubles_a_write(mutant):
    call = mutant.pick(x86_64="syscall", aarch64="svc 0", riscv64="ecall")
    mutant.replace("put_byte", r"mov ecx, ecx|mov x9, x9|or t3, t3, t3", call)


@broken(WORKLOAD, r"draft")
def drops_a_silent_syscall(mutant):
    mutant.replace("unlink", SYSCALL, "")


@broken(WORKLOAD, r"\Astderr")
def inverts_a_branch(mutant):
    branch = mutant.find("warn_if", r"j(e|ne) .*|cbn?z x0, .*|b(eq|ne)z a0, .*")[0]
    byte, bit = mutant.pick(x86_64=(branch.size // 6, 1), aarch64=(3, 1), riscv64=(1, 0x10))
    (old,) = mutant.read(branch.address + byte, 1)
    mutant.write(branch.address + byte, bytes([old ^ bit]))


@broken(WORKLOAD, r"\Astdout")
def patches_constant_data(mutant):
    mutant.patch_text(b"the greeting", b"the greetinG")


@broken(WORKLOAD, r"kept-file")
def patches_data_that_only_reaches_a_file(mutant):
    mutant.patch_text(b"the record", b"the recorD")


@broken(WORKLOAD, r"kept-filE")
def patches_a_file_name(mutant):
    mutant.patch_text(b"kept-file", b"kept-filE")


@broken(WORKLOAD, r"status")
def patches_data_that_only_reaches_the_exit_status(mutant):
    mutant.add(mutant.symbol("status").address, 1)


@broken(CONFORMANCE, r"CHECK: shadow-stack")
def check_always_fires(mutant):
    mutant.replace("probe_return", CHECK_BRANCH, "")


@broken(CONFORMANCE, r"CHECK: shadow-stack")
def entry_forgets_the_copy(mutant):
    copy = r"mov qword ptr gs:\[esp - 0x5a48\], r11|str x30, \[x16.*|sd ra, 0\(t1\)"
    mutant.replace("probe_return", copy, "")


def _never_fire(mutant, function):
    if mutant.isa.name == "x86_64":
        compare = mutant.find(function, r"cmp .*gs:.*")[-1]
        (branch,) = (b for b in mutant.find(function, "jne .*") if b[0] == sum(compare[:2]))
        return mutant.overwrite(branch, "")
    branch = mutant.find(function, CHECK_BRANCH)[-1]
    always = mutant.pick(aarch64="b .+8", riscv64="beq zero, zero, .+12")
    return mutant.overwrite(branch, always)


def check_never_fires(mutant):
    _never_fire(mutant, "by_return")


def tail_calls_go_unchecked(mutant):
    _never_fire(mutant, "by_tail_call")


def check_compares_the_address_with_itself(mutant):
    load = r"cmp .*gs:.*|ldr x16, \[x16, w17.*|ld t5, 0\(t5\)"
    same = mutant.pick(x86_64="cmp %r11, %r11", aarch64="mov x16, x30", riscv64="mv t5, ra")
    mutant.replace("by_return", load, same, -1)


TOOTHLESS = {
    check_never_fires: "return",
    tail_calls_go_unchecked: "tail-call",
    check_compares_the_address_with_itself: "return",
}
"""Faults that ordinary work cannot show, each with the way in hijack.c that does."""
