"""Decides whether a run shows what the program does, or only what stopped it.

Two runs that fail to start look exactly alike, so agreement alone proves nothing.
"""

import re
import signal

from rewritelab.emu.guest import Observation

_LOADER_COMPLAINT = re.compile(
    rb"^(?:qemu-\w+(?:-static)?: "
    rb"|Error (?:loading shared library|relocating) "
    rb"|Fatal glibc error: "
    rb"|FATAL: kernel too old"
    rb"|.*(?:: error while loading shared libraries: |: symbol lookup error: "
    rb"|' not found \(required by |: CPU ISA level is lower)).*",
    re.MULTILINE,
)
_LOADER_STATUSES = (1, 127, 255)
_SEARCHED = 4096


def flaw_in_original(run: Observation) -> str | None:
    """Why nothing can be compared with this run of the original; None if it is sound."""
    if run.limit:
        return f"the original did not end: {run.limit}; give it less work or a longer --timeout"
    if run.unsupported:
        return unsupported_calls("the original", run)
    if run.signal == signal.SIGILL:
        return "the original died on an instruction that this engine cannot run; try another engine"
    if run.signal == signal.SIGKILL:
        return "the original was killed by SIGKILL, as when the machine runs out of memory"
    if run.status in _LOADER_STATUSES and not run.stdout:
        complaint = _LOADER_COMPLAINT.search(run.stderr[:_SEARCHED])
        if complaint:
            line = complaint[0].decode(errors="backslashreplace")
            return f"the original could not start ({line}); check --sysroot"
    if run.denied and run.status != 0:
        return (
            f"the original failed after it was kept from reading {run.denied[0]};"
            " allow that with --readable"
        )
    return None


def unsupported_calls(who: str, run: Observation) -> str:
    calls = ", ".join(run.unsupported)
    return f"{who} made system calls that this engine lacks ({calls}); try --engine qemu"
