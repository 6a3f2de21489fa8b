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
_ENGINE_ERRORS = (b"Function not implemented", b"Exec format error")
"""qemu-user reports no missing system call or foreign `execve`; only the guest's words do."""
_LOADER_STATUSES = (1, 127, 255)
_SEARCHED = 4096


def flaw_in_original(run: Observation) -> str | None:
    """Why nothing can be compared with this run of the original; None if it is sound."""
    if run.limit:
        return f"the original did not end: {run.limit}; give it less work or a longer --timeout"
    if flaw := _unsupported_calls("the original", run):
        return flaw
    if run.signal == signal.SIGILL:
        return "the original died on an instruction that this engine cannot run; try another engine"
    if run.signal == signal.SIGKILL:
        return "the original was killed by SIGKILL, as when the machine runs out of memory"
    if run.status in _LOADER_STATUSES and not run.stdout:
        complaint = _LOADER_COMPLAINT.search(run.stderr[:_SEARCHED])
        if complaint:
            line = complaint[0].decode(errors="backslashreplace")
            return f"the original could not start ({line}); check --sysroot"
    for words in _ENGINE_ERRORS:
        if words in run.stderr:
            return f"the original met {words.decode()!r}; try another engine"
    if run.denied and run.status != 0:
        return _kept_from_reading("the original", run.denied[0])
    return None


def flaw_in_rewritten(run: Observation, original: Observation) -> str | None:
    """Why the engine, and not the rewrite, may have decided how this run went."""
    if flaw := _unsupported_calls("the rewritten program", run):
        return flaw
    denied = [path for path in run.denied if path not in original.denied]
    return _kept_from_reading("the rewritten program", denied[0]) if denied else None


def _kept_from_reading(who: str, path: str) -> str:
    return f"{who} was kept from reading {path}; allow that with --readable"


def _unsupported_calls(who: str, run: Observation) -> str | None:
    calls = ", ".join(run.unsupported)
    if not calls:
        return None
    return f"{who} made system calls that this engine lacks ({calls}); try --engine qemu"
