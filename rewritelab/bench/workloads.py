"""What is measured: the bundled programs, or the user's own."""

from dataclasses import dataclass, replace
from pathlib import Path

from rewritelab.emu.guest import Guest, Limits
from rewritelab.isa import Isa
from rewritelab.isa.compiler import CompileError, cached_program
from rewritelab.isa.errors import LabError

BUNDLED = {
    "parse": "parses and evaluates expressions: small recursive functions",
    "sort": "merge-sorts words: a call through a pointer for each comparison",
    "compress": "packs text and unpacks it: long loops, and a call for each match",
}
"""From the most calls to the fewest."""

DESCRIPTIONS = BUNDLED | {
    "objects": "makes and frees small objects",
    "calls": "makes system calls, and does nothing else",
}
"""The last two are for heap defenses and for hooks."""

_PROGRAMS = Path(__file__).with_name("programs")
_TIMED_REPEATS = "100"
"""One repeat is enough to count instructions, and too short to time."""
_EMULATED_REPEATS = "40"


@dataclass(frozen=True)
class Workload:
    name: str
    isa: Isa
    counted: Guest
    timed: Guest
    """The same program, which may be given more to do."""
    stdin: bytes = b""
    emulated: Guest | None = None
    """For timing on emulators, if that takes less to do."""


def bundled(name: str, isa: Isa, limits: Limits) -> Workload:
    sources = [_PROGRAMS / f"{name}.c", _PROGRAMS / "driver.c"]
    if name == "objects":
        sources.append(_PROGRAMS.parents[1] / "attacks/victims/allocator.c")
    try:
        program = cached_program(sources, isa)
    except CompileError as failure:
        raise LabError(f"the workload {name} does not build: {failure}") from None
    guest = Guest(program, ("1",), name=name, limits=limits)
    timed, emulated = (replace(guest, arguments=(n,)) for n in (_TIMED_REPEATS, _EMULATED_REPEATS))
    return Workload(name, isa, guest, timed, emulated=emulated)
