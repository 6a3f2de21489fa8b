"""Does the rewritten program still do the same thing? Joins the oracles into one verdict.

`equivalent` needs a sound run of the original, agreement, and protected code that ran.
`different` needs a difference that the original never shows against itself.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import islice
from pathlib import Path

from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import Guest, Observation
from rewritelab.isa import Isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.oracles.candidate import Candidate, Source, make_candidate
from rewritelab.oracles.coverage import Coverage
from rewritelab.oracles.equivalence import Divergence, differences, in_endings, unsteady
from rewritelab.oracles.evidence import flaw_in_original, flaw_in_rewritten
from rewritelab.oracles.modules import Modules
from rewritelab.oracles.stage import Stage, make_stage
from rewritelab.oracles.trees import temporary_folder
from rewritelab.rewriters import parse_defense

EXTERNAL = "external"
"""The defense's name when the rewritten file was handed to us."""

_SHIFTS = (0, 0, 0, 0x135_7000, 0x2AC_E000)
"""One for each repeat of the original: how far its heap and mappings are moved."""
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
    unprotected: Mapping[str, str] = field(default_factory=dict)
    """The modules that were left alone: the reason, by path."""
    disagreement: Divergence | None = None
    """Between the original on the first engine and the original on this one."""

    @property
    def divergence(self) -> Divergence | None:
        return self.differences[0] if self.differences else None


def verify(
    engines: Sequence[Engine],
    guest: Guest,
    source: Source,
    stdin: bytes = b"",
    rewritten_environment: Mapping[str, str] | None = None,
) -> list[Verification]:
    """Judges one rewrite of `guest.program` on each engine, and holds the engines to each other."""
    defense = EXTERNAL
    if isinstance(source, str):
        parse_defense(defense := source)
    original = _read_program(guest.program)
    results = [Verification(guest.argv[0], original.isa, each.name, defense) for each in engines]
    with temporary_folder() as space:
        try:
            candidate = make_candidate(
                original, source, rewritten_environment or {}, guest.sysroot, space
            )
        except Refusal as refusal:
            return [replace(each, verdict=Verdict.REFUSED, reason=str(refusal)) for each in results]
        first: tuple[str, Observation] | None = None
        for index, engine in enumerate(engines):
            stage = make_stage(engine, guest, stdin, (original, candidate), space)
            if obstacle := engine.obstacle(original.isa) or stage.obstacle():
                results[index] = replace(results[index], reason=obstacle)
                continue
            result = results[index] = _judge(results[index], stage, guest, candidate)
            if len(engines) > 1 and result.original and result.verdict is not Verdict.UNTESTABLE:
                run = stage.portable(result.original)
                if first:
                    results[index] = _against_engine(result, run, *first)
                first = first or (engine.name, run)
    return results


def verify_defense(engine: Engine, guest: Guest, defense: str, stdin: bytes = b"") -> Verification:
    """Rewrites `guest.program` with one of the lab's defenses, and judges the result."""
    return verify([engine], guest, defense, stdin)[0]


def verify_file(engine: Engine, guest: Guest, file: Path, stdin: bytes = b"") -> Verification:
    """Judges `file` as a rewrite of `guest.program`, whoever made it."""
    return verify([engine], guest, file, stdin)[0]


def _against_engine(
    result: Verification, run: Observation, engine: str, reference: Observation
) -> Verification:
    """Originals are compared, since a disagreement between them is no fault of the rewrite."""
    found = next(differences(reference, run), None)
    if found is None:
        return replace(result, notes=(*result.notes, f"{result.engine} agrees with {engine}"))
    words = f"the engines disagree on the original: {engine} and {result.engine}, in {found.place}"
    if result.verdict is Verdict.EQUIVALENT:
        return replace(result, verdict=Verdict.UNTESTABLE, reason=words, disagreement=found)
    return replace(result, notes=(*result.notes, words), disagreement=found)


def _read_program(path: Path) -> ElfFile:
    elf = read_elf(path)
    if not elf.entry or not any(
        s.executable and 0 <= elf.entry - s.address < s.size for s in elf.segments
    ):
        raise BadInput(f"{path}: has no entry point in its code; name a program, not a library")
    return elf


def _judge(result: Verification, stage: Stage, guest: Guest, candidate: Candidate) -> Verification:
    modules = Modules(candidate, guest.sysroot)
    started = time.monotonic()
    before = stage.run_original(guest.seed)
    seconds = time.monotonic() - started
    result = replace(result, original=before, coverage=modules.coverage(None), notes=stage.notes)
    if flaw := flaw_in_original(before) or stage.flaw(before):
        return replace(result, reason=flaw)

    started = time.monotonic()
    after = stage.run_rewritten(guest.seed)
    waited = time.monotonic() - started
    result = replace(
        result,
        rewritten=after,
        coverage=modules.coverage(after.profile),
        unprotected=modules.unprotected(after.profile),
        notes=(*result.notes, *modules.notes(after.profile)),
    )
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
        steady, shifted = _steady(found, stage, before, guest.seed)
        if not steady or candidate.identical:
            how = "in a run with other addresses" if shifted and not steady else "between runs"
            reason = f"the original differs from itself {how}, in {found[0].place}"
            return replace(result, reason=reason)
        reason = f"the first difference is in {steady[0].place}"
        return replace(result, verdict=Verdict.DIFFERENT, reason=reason, differences=steady)

    if idle := _why_not_applied(result.coverage, candidate.unchanged):
        return replace(result, verdict=Verdict.NOT_APPLIED, reason=idle)
    return replace(result, verdict=Verdict.EQUIVALENT)


def _steady(
    found: tuple[Divergence, ...], stage: Stage, first: Observation, seed: int
) -> tuple[tuple[Divergence, ...], bool]:
    """The differences that remain after the original has had other seeds, clocks and addresses.

    Also whether the last repeat had other addresses.
    """
    for attempt, shift in enumerate(_SHIFTS, 1):
        repeat = stage.run_original(seed ^ attempt, shift)
        found = tuple(each for each in found if not (repeat.limit or unsteady(each, first, repeat)))
        if not found:
            break
    return found, bool(shift)


def _why_not_applied(coverage: Coverage, unchanged: bool) -> str | None:
    if unchanged:
        return "the rewrite changed nothing that is loaded"
    if coverage.protected == 0:
        return "the rewrite protected no function"
    if coverage.executed == 0:
        return "no protected function ran; give the program work that reaches one"
    return None
