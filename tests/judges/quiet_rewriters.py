"""Rewriters with one fault each that changes no output, only the system calls.

Each names a pattern for "original's call | rewrite's call", and a function that the report must
give as the place or among its callers.
"""

from pathlib import Path

QUIET = Path(__file__).with_name("quiet.c")
IDLE = r"movabs r11, 0x1122334455|mov x9, x9|or t3, t3, t3"
QUIET_FAULTS = {}


def quiet(sign, function):
    def register(edit):
        QUIET_FAULTS[edit] = (sign, function)
        return edit

    return register


@quiet(r"^kill\(0, 0\) = 0 \| open", "probe_group")
def drops_a_call(mutant):
    mutant.overwrite(mutant.find_system_call("probe_group"), "")


@quiet(r"^open.* \| kill\(0, 0\) = 0", "keep_journal")
def doubles_a_call(mutant):
    again = mutant.pick(x86_64="mov $62, %eax; syscall", aarch64="svc 0", riscv64="ecall")
    mutant.replace("probe_group", IDLE, again)


@quiet(r'^write.*"the journal.*5000 bytes.* \| write.*"the journal.*5000 bytes', "keep_journal")
def patches_the_end_of_a_long_buffer(mutant):
    mutant.write(mutant.symbol("journal").address + 4999, b"!")


@quiet(r"thethe second piece.* \| sendmsg.*thethe second peace", "send_pieces")
def patches_a_piece_of_a_message(mutant):
    mutant.patch_text(b"second piece", b"second peace")


@quiet(r"port 2313.* \| connect.*port 2314", "choose_peer")
def patches_a_socket_address(mutant):
    mutant.write(mutant.symbol("peer").address + 3, b"\x0a")


@quiet(
    r"SIGUSR1, a handler, 0x10000000.* \| rt_sigaction\(SIGUSR1, a handler, 0x[04],", "catch_signal"
)
def loses_a_flag_of_a_wrapped_call(mutant):
    mutant.write(mutant.symbol("handler_flags").address, bytes(4))


@quiet(r'"optional-settings".* \| .*"optional-sittings"', "main")
def patches_a_path(mutant):
    mutant.patch_text(b"optional-settings", b"optional-sittings")


@quiet(r"\b0x800\b.* \| .*\b0x200\b", "hold_signal")
def blocks_another_signal(mutant):
    mutant.write(mutant.symbol("held").address + 1, b"\x02")


def garbles_a_call_number(mutant):
    bpf = mutant.pick(x86_64="mov $321, %eax", aarch64="mov x8, 280", riscv64="li a7, 280")
    mutant.replace("probe_group", r"mov eax, 0x3e|mov x8, #0x81|addi a7, zero, 0x81", bpf)
