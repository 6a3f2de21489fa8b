"""Compares two runs: stdout, stderr, exit status or signal, and the files written.

Runs carry no common clock, so "first" means first in that order, and then by byte.
"""

import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from rewritelab.emu.guest import FileChange, Observation
from rewritelab.oracles.locations import Location

Kind = Literal["stdout", "stderr", "status", "file", "syscall"]

_CONTEXT = 32
"""Bytes shown on each side of a difference."""
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Divergence:
    kind: Kind
    original: str
    rewritten: str
    """With an offset, the text around it, empty if there is none; else a description."""
    path: str | None = None
    offset: int | None = None
    """Of the first byte that differs, from 0."""
    line: int | None = None
    """Of that byte, from 1."""
    call: str | None = None
    """The name of the system call."""
    thread: str | None = None
    """Its thread's lineage; None if the calls of all threads were pooled."""
    location: Location | None = None
    """In the original program, where the engine can tell."""

    @property
    def place(self) -> str:
        if self.kind == "syscall":
            where = f"thread {self.thread}" if self.thread else "all threads together"
            return f"system call {self.call}, {where}"
        subject = {"status": "exit status", "file": f"file {self.path}"}.get(self.kind, self.kind)
        return (
            subject if self.offset is None else f"{subject}, line {self.line}, byte {self.offset}"
        )


def differences(original: Observation, rewritten: Observation) -> Iterator[Divergence]:
    """The first difference in each thing that differs. `original` must have run to its end.

    If a limit cut `rewritten` short, only what it had already printed is held against it.
    """
    streams: tuple[tuple[Kind, bytes, bytes], ...] = (
        ("stdout", original.stdout, rewritten.stdout),
        ("stderr", original.stderr, rewritten.stderr),
    )
    for kind, ours, theirs in streams:
        if not (ours.startswith(theirs) if rewritten.limit else ours == theirs):
            yield _in_bytes(kind, ours, theirs)
    if rewritten.limit:
        return
    if (original.status, original.signal) != (rewritten.status, rewritten.signal):
        yield in_endings(original, rewritten)
    yield from _in_files(original.files or {}, rewritten.files or {})


def unsteady(divergence: Divergence, original: Observation, repeat: Observation) -> bool:
    """Whether two runs of the original disagree on the thing in which the rewrite differs."""
    if divergence.kind == "syscall":
        return divergence.call in repeat.unsupported
    if divergence.kind == "file" and set(original.files or ()) != set(repeat.files or ()):
        # A file with a random name is missing from every run but one.
        in_both = all(divergence.path in (run.files or ()) for run in (original, repeat))
        if not in_both:
            return True
    # Lines, not bytes: two random numbers often begin with the same digit.
    return any(
        (own.kind, own.path) == (divergence.kind, divergence.path)
        and (own.line or 0) <= (divergence.line or 0)
        for own in differences(original, repeat)
    )


def in_endings(original: Observation, rewritten: Observation) -> Divergence:
    return Divergence("status", describe_ending(original), describe_ending(rewritten))


def describe_ending(run: Observation) -> str:
    if run.limit:
        return f"did not end: {run.limit}"
    if run.signal is None:
        return f"exit status {run.status}"
    try:
        return f"killed by {signal.Signals(run.signal).name}"
    except ValueError:
        return f"killed by signal {run.signal}"


def _in_files(
    original: Mapping[str, FileChange], rewritten: Mapping[str, FileChange]
) -> Iterator[Divergence]:
    for path in sorted({*original, *rewritten}):
        ours, theirs = original.get(path), rewritten.get(path)
        if ours == theirs:
            continue
        if (
            ours
            and theirs
            and ours.kind == theirs.kind == "file"
            and ours.content != theirs.content
        ):
            yield _in_bytes("file", ours.content, theirs.content, path)
        else:
            yield Divergence("file", _describe_change(ours), _describe_change(theirs), path)


def _describe_change(change: FileChange | None) -> str:
    if change is None:
        return "not written"
    mode = f"mode {change.mode & 0o7777:04o}"
    return {
        "file": f"a file of {len(change.content)} bytes, {mode}",
        "directory": f"a folder, {mode}",
        "symlink": f"a link to {_text(change.content[:4096])}",
        "other": f"a special file, {mode}",
        "removed": "removed",
    }[change.kind]


def _in_bytes(kind: Kind, ours: bytes, theirs: bytes, path: str | None = None) -> Divergence:
    offset = _common_length(ours, theirs)
    start = max(ours.rfind(b"\n", 0, offset) + 1, offset - _CONTEXT)

    def excerpt(data: bytes) -> str:
        tail, newline, _ = data[offset : offset + _CONTEXT].partition(b"\n")
        return _text(data[start:offset] + tail + newline)

    line = ours.count(b"\n", 0, offset) + 1
    return Divergence(kind, excerpt(ours), excerpt(theirs), path, offset, line)


def _common_length(ours: bytes, theirs: bytes) -> int:
    shorter = min(len(ours), len(theirs))
    start = 0
    while start < shorter and ours[start : start + _CHUNK] == theirs[start : start + _CHUNK]:
        start += _CHUNK
    return next((i for i in range(start, shorter) if ours[i] != theirs[i]), shorter)


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
