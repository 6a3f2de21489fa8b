"""Where an engine that judges ours is itself unlike Linux, and which cases that sets aside.

These hold for qemu-user 7.2. Later versions have mended some.
"""

from pathlib import Path
from typing import NamedTuple

from rewritelab.isa import ISAS, host_isa

ALL = tuple(isa.name for isa in ISAS)
FOREIGN = tuple(isa.name for isa in ISAS if isa != host_isa())
MISALIGNED = "it enters signal handlers with a misaligned stack"


class Difference(NamedTuple):
    source: str
    cases: tuple[str, ...]
    reason: str
    isas: tuple[str, ...] = ALL
    engine: str = "qemu"


def _lacks_protection_keys():
    words = Path("/proc/cpuinfo").read_text().split()
    return "ospke" not in words and "epan" not in words


def _lacks_ipv6_loopback():
    addresses = Path("/proc/net/if_inet6")
    return not addresses.exists() or f"{1:032x}" not in addresses.read_text()


DIFFERENCES = (
    Difference("changing_code.c", ("execute_only",), "execute-only pages are readable"),
    Difference(
        "changing_code.c",
        ("execute_only",),
        "this CPU has no means to forbid reading what may be executed",
        ALL if _lacks_protection_keys() else (),
        "native",
    ),
    Difference(
        "changing_code.c",
        ("written_through_another_mapping",),
        "it watches only the mapping that code ran from",
    ),
    Difference(
        "executing.c",
        ("what_survives", "from_a_thread", "by_descriptor", "script", "spawning"),
        "execve goes to the host's kernel, which cannot run a foreign program",
        FOREIGN,
    ),
    Difference("executing.c", ("spawning_a_missing_file",), "vfork is fork, so the error is lost"),
    Difference("processes.c", ("vfork_shares_memory_and_waits",), "vfork is fork"),
    Difference("proc.c", ("the_name_of_a_thread",), "the name is qemu's own"),
    Difference("processes.c", ("clone3",), "it has no clone3"),
    Difference("processes.c", ("cloning_gives_a_descriptor",), "it has no CLONE_PIDFD"),
    Difference("links.c", ("opening_under_rules",), "it has no openat2"),
    *(
        Difference("sockets.c", ("tcp_over_ipv6",), "this machine has no ::1", ALL, engine)
        for engine in ("native", "qemu")
        if _lacks_ipv6_loopback()
    ),
    Difference(
        "machine_state.c",
        ("a_handler_changes_a_vector_register",),
        "its CPU has SVE, whose record in the frame overrides the one that the handler changed",
        ("aarch64",),
    ),
    Difference("memory.c", ("fixed_without_replacing",), "it maps at another address instead"),
    Difference("memory.c", ("aliasing_by_remapping",), "mremap of size 0 gives ENOMEM"),
    Difference("signals.c", ("signals_1_to_64",), "the host has no signals left for 63 and 64"),
    Difference("signals.c", ("the_mask_of_a_handler",), "it misreads sa_mask", ("riscv64",)),
    Difference("signals.c", ("handlers_get_an_aligned_stack",), MISALIGNED, ("x86_64",)),
    Difference("threads.c", ("cancellation",), MISALIGNED, ("x86_64",)),
    Difference("unwinding.cc", ("backtrace_through_a_signal_frame",), MISALIGNED, ("x86_64",)),
    Difference("threads.c", ("robust_mutex",), "it has no robust lists"),
)


def cases_set_aside(source, engine, isa):
    return [
        case
        for known in DIFFERENCES
        if (known.source, known.engine) == (source, engine) and isa.name in known.isas
        for case in known.cases
    ]
