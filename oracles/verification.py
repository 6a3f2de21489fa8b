"""Does the rewritten program still do the same thing? Joins the oracles into one verdict.

`equivalent` needs a sound run of the original, agreement, and protected code that ran.
`different` needs a difference that the original never shows against itself.
"""

import time
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import islice
from pathlib import Path

from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import Guest, Observation
from rewritelab.isa import Isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.oracles.coverage import Coverage, loads_the_same, measure_coverage
from rewritelab.oracles.equivalence import Divergence, differences, in_endings, unsteady
from rewritelab.oracles.evidence import flaw_in_original, flaw_in_rewritten
from rewritelab.oracles.stage import Stage, make_stage
from rewritelab.oracles.trees import temporary_folder
from rewritelab.rewriters import parse_defense, read_manifest, rewrite
from rewritelab.rewriters.report import Manifest

EXTERNAL = "external"
"""The defense's name when the rewritten file was handed to us."""

_REPEATS = 5
_MAX_DIFFERENCES = 100
_HANG_FACTOR = 10
_HANG_MIN_SECONDS = 1


class Verdict(StrEnum):
    EQUIVALENT = "equivalent"
    DIFFERENT = "different"
    NOT_APPLIED = "not-applied"
    REFUSED = "refused"
    UNTESTABLE = "untestable"


@dataclass(frozen=True)
class Verification:
    program: str
    isa: Isa
    engine: str
    defense: str
    verdict: Verdict = Verdict.UNTESTABLE
    reason: str | None = None
    """One line, for every verdict but `equivalent`."""
    differences: tuple[Divergence, ...] = ()
    """Only with `different`."""
    coverage: Coverage = field(default_factory=Coverage)
    original: Observation | None = None
    rewritten: Observation | None = None
    notes: tuple[str, ...] = ()

    @property
    def divergence(self) -> Divergence | None:
        return self.differences[0] if self.differences else None


def verify_defense(engine: Engine, guest: Guest, defense: str, stdin: bytes = b"") -> Verification:
    """Rewrites `guest.program` with one of the lab's defenses, and judges the result."""
    parse_defense(defense)
    original = _read_program(guest.program)
    result = Verification(guest.argv[0], original.isa, engine.name, defense)
    if obstacle := engine.obstacle(original.isa):
        return replace(result, reason=obstacle)
    with temporary_folder() as space:
        # The same file name, since a guest can read it back as its process name.
        output = space / "rewritten" / guest.program.name
        output.parent.mkdir()
        try:
            rewrite(guest.program, defense, output, sysroot=guest.sysroot)
        except Refusal as refusal:
            return replace(result, verdict=Verdict.REFUSED, reason=str(refusal))
        stage = make_stage(engine, guest, stdin, output, space)
        return _judge(result, stage, guest, original, read_elf(output))


def verify_file(engine: Engine, guest: Guest, file: Path, stdin: bytes = b"") -> Verification:
    """Judges `file` as a rewrite of `guest.program`, whoever made it."""
    original, rewritten = _read_program(guest.program), read_elf(file)
    if rewritten.isa != original.isa:
        raise BadInput(
            f"{file}: is built for {rewritten.isa}, and {guest.program} for {original.isa};"
            " name a rewrite of that program"
        )
    result = Verification(guest.argv[0], original.isa, engine.name, EXTERNAL)
    if obstacle := engine.obstacle(original.isa):
        return replace(result, reason=obstacle)
    with temporary_folder() as space:
        stage = make_stage(engine, guest, stdin, file, space)
        return _judge(result, stage, guest, original, rewritten)


def _read_program(path: Path) -> ElfFile:
    elf = read_elf(path)
    if not elf.entry or not any(
        s.executable and 0 <= elf.entry - s.address < s.size for s in elf.segments
    ):
        raise BadInput(f"{path}: has no entry point in its code; name a program, not a library")
    return elf


def _judge(
    result: Verification, stage: Stage, guest: Guest, original: ElfFile, rewritten: ElfFile
) -> Verification:
    manifest = read_manifest(rewritten)
    unchanged = loads_the_same(original, rewritten)
    if unchanged:
        # Whatever its manifest says was protected, this rewrite did not do it.
        manifest = Manifest(result.defense, ())

    started = time.monotonic()
    before = stage.run(original, guest.seed)
    seconds = time.monotonic() - started
    coverage = measure_coverage(rewritten, manifest, None)
    result = replace(result, original=before, coverage=coverage, notes=stage.notes)
    if flaw := flaw_in_original(before) or stage.flaw(before):
        return replace(result, reason=flaw)

    started = time.monotonic()
    after = stage.run(rewritten, guest.seed, profile=True)
    waited = time.monotonic() - started
    coverage = measure_coverage(rewritten, manifest, after.profile)
    result = replace(result, rewritten=after, coverage=coverage)
    if flaw := flaw_in_rewritten(after, before):
        return replace(result, reason=flaw)

    found = tuple(islice(differences(before, after), _MAX_DIFFERENCES))
    if after.limit and not found:
        allowed = guest.limits.seconds or 0
        # Slow is not different: only a wait far beyond the original's time shows a hang.
        if not waited >= allowed >= max(_HANG_FACTOR * seconds, _HANG_MIN_SECONDS):
            return replace(result, reason=f"the rewritten program did not end: {after.limit}")
        found = (in_endings(before, after),)
    if found:
        steady = _steady(found, stage, original, before, guest.seed)
        if not steady or original.data == rewritten.data:
            reason = f"the original differs from itself between runs, in {found[0].place}"
            return replace(result, reason=reason)
        reason = f"the first difference is in {steady[0].place}"
        return replace(result, verdict=Verdict.DIFFERENT, reason=reason, differences=steady)

    if idle := _why_not_applied(coverage, unchanged):
        return replace(result, verdict=Verdict.NOT_APPLIED, reason=idle)
    return replace(result, verdict=Verdict.EQUIVALENT)


def _steady(
    found: tuple[Divergence, ...], stage: Stage, original: ElfFile, first: Observation, seed: int
) -> tuple[Divergence, ...]:
    """The differences that remain after the original has had other seeds, clocks and IDs."""
    for attempt in range(1, _REPEATS + 1):
        repeat = stage.run(original, seed ^ attempt)
        if repeat.limit:
            return ()
        found = tuple(each for each in found if not unsteady(each, first, repeat))
        if not found:
            break
    return found


def _why_not_applied(coverage: Coverage, unchanged: bool) -> str | None:
    if unchanged:
        return "the rewrite changed nothing that is loaded"
    if coverage.protected == 0:
        return "the rewrite protected no function"
    if coverage.executed == 0:
        return "no protected function ran; give the program work that reaches one"
    return None
