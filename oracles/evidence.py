"""Decides whether a run shows what the program does, or only what stopped it.

Two runs that fail to start look exactly alike, so agreement alone proves nothing.
"""

import os
import re
import signal
from pathlib import Path

from rewritelab.emu.guest import Observation
from rewritelab.oracles.candidate import Candidate
from rewritelab.oracles.equivalence import Divergence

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
_READS_MAPS = re.compile(rb'\tp"/proc/[^"]*/s?maps"')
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


def drew_more(run: Observation, original: Observation) -> bool:
    """Whether added readings may have shifted the times or the random bytes that it was given."""
    return any(0 < count < run.draws.get(source, 0) for source, count in original.draws.items())


def shows_own_files(
    found: Divergence, original: Observation, rewritten: Observation, candidate: Candidate
) -> bool:
    """Whether it lies where the program tells of its own modules, which any rewrite changes."""
    marks = [f"{folder.name}/" for folder in candidate.folders]
    marks.append(str(candidate.program.path.resolve()))
    if found.kind == "syscall":
        return any(mark in found.rewritten and mark not in found.original for mark in marks)
    if found.offset is None:
        return False
    ours, theirs = (_up_to_line_end(found, run) for run in (original, rewritten))
    if any(mark in theirs and mark not in ours for mark in map(os.fsencode, marks)):
        return True
    if original.record is None or not _READS_MAPS.search(original.record.text):
        return False
    # The list of mappings has more lines too, and a program may show only its last column.
    files = [Path(module) for module in original.record.modules if module]
    files += [elf.path for elf in (candidate.program, *candidate.libraries)]
    names = [b"[heap]", b"[stack]", b"[vdso]", *(os.fsencode(file.name) for file in files)]
    lines = [text.rpartition(b"\n")[2] for text in (ours, theirs)]
    return any(name in line for name in names for line in lines)


def _up_to_line_end(found: Divergence, run: Observation) -> bytes:
    data = run.stdout if found.kind == "stdout" else run.stderr
    if found.path is not None:
        data = (run.files or {})[found.path].content
    end = data.find(b"\n", found.offset)
    return data if end < 0 else data[:end]


def _kept_from_reading(who: str, path: str) -> str:
    return f"{who} was kept from reading {path}; allow that with --readable"


def _unsupported_calls(who: str, run: Observation) -> str | None:
    calls = ", ".join(run.unsupported)
    if not calls:
        return None
    return f"{who} made system calls that this engine lacks ({calls}); try --engine qemu"
