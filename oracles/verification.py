"""Does the rewritten program still do the same thing? Joins the oracles into one verdict.

`equivalent` needs a sound run of the original, agreement, and protected code that ran.
`different` needs a difference that the original never shows against itself.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Literal

from rewritelab.emu.capabilities import CAPABILITIES, capabilities
from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import Guest, Observation
from rewritelab.isa import Isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput, LabError, Refusal
from rewritelab.oracles.candidate import Candidate, Source, make_candidate
from rewritelab.oracles.completeness import Completeness, check_completeness
from rewritelab.oracles.coverage import Coverage
from rewritelab.oracles.culprits import Crash, Culprits
from rewritelab.oracles.equivalence import (
    Divergence,
    describe_ending,
    differences,
    in_endings,
    unsteady,
)
from rewritelab.oracles.evidence import (
    drew_more,
    flaw_in_original,
    flaw_in_rewritten,
    shows_own_files,
)
from rewritelab.oracles.heap import why_no_heap
from rewritelab.oracles.hook import Output
from rewritelab.oracles.locations import Locator, Place
from rewritelab.oracles.modules import Modules
from rewritelab.oracles.set_aside import SetAside
from rewritelab.oracles.stage import Stage, make_stage
from rewritelab.oracles.system_calls import Mismatch, compare_calls, describe_call, first_mismatch
from rewritelab.oracles.trees import temporary_folder
from rewritelab.rewriters import parse_defense, read_manifest
from rewritelab.rewriters.defenses import Spec

EXTERNAL = "external"
"""The defense's name when the rewritten file was handed to us."""

Comparison = Literal["outputs", "syscalls"]
"""`syscalls` compares the outputs too."""

_SHIFTS = (0, 0, 0, 0x135_7000, 0x2AC_E000)
"""One for each repeat of the original: how far its heap and mappings are moved."""
_MAX_DIFFERENCES = 100
_HANG_FACTOR = 10
_HANG_MIN_SECONDS = 1
_NO_SUCH_CALL = 1024
"""Linux's numbers are far below this."""
_NO_RECORD = "the emulator was killed before it gave its record"
_OWN_FILES = "the program shows the paths of its own modules, which a rewrite changes, in {}"


class Verdict(StrEnum):
    EQUIVALENT = "equivalent"
    DIFFERENT = "different"
    NOT_APPLIED = "not-applied"
    REFUSED = "refused"
    UNTESTABLE = "untestable"
    ERROR = "error"
    """Only in a suite, for a test that could not be judged at all."""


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
    compared: Comparison = "outputs"
    crash: Crash | None = None
    """With `different`, if a signal ended the rewritten program alone and the engine saw where."""
    completeness: Completeness | None = None
    """For a rewrite that has a system-call hook, once it has run."""

    @property
    def divergence(self) -> Divergence | None:
        return self.differences[0] if self.differences else None


def verify(
    engines: Sequence[Engine],
    guest: Guest,
    source: Source,
    stdin: bytes = b"",
    rewritten_environment: Mapping[str, str] | None = None,
    compare: Comparison | None = None,
) -> list[Verification]:
    """Judges one rewrite of `guest.program` on each engine, and holds the engines to each other.

    By default, system calls are compared for the lab's defenses, where the engine records them.
    """
    defense, is_ours = EXTERNAL, False
    if isinstance(source, str):
        is_ours = not parse_defense(defense := source).is_outside
    original = _read_program(guest.program)
    results = []
    for engine in engines:
        by_default = engine.records_calls and is_ours
        compared = compare or ("syscalls" if by_default else "outputs")
        results.append(
            Verification(guest.argv[0], original.isa, engine.name, defense, compared=compared)
        )
    with temporary_folder() as space:
        try:
            candidate = make_candidate(
                original, source, rewritten_environment or {}, guest.sysroot, space
            )
        except Refusal as refusal:
            return [replace(each, verdict=Verdict.REFUSED, reason=str(refusal)) for each in results]
        has_followers = bool(candidate.hook and candidate.hook.has_followers)
        if has_followers and compare is None:
            results = [replace(each, compared="outputs") for each in results]
        first: tuple[str, Observation] | None = None
        for index, engine in enumerate(engines):
            stage = make_stage(engine, guest, stdin, (original, candidate), space)
            obstacle = engine.obstacle(original.isa) or stage.obstacle()
            if compare == "syscalls" and not engine.records_calls:
                obstacle = (
                    f"{engine.name} cannot record system calls;"
                    " use --engine unicorn or --compare outputs"
                )
            if compare == "syscalls" and has_followers:
                obstacle = "mvx spreads the calls over several processes; use --compare outputs"
            if _has_aslr(candidate.program) and engine.starts_through_loader(guest, original.isa):
                obstacle = obstacle or (
                    f"{engine.name} starts it through the sysroot's loader, where aslr cannot act;"
                    " use another engine"
                )
            obstacle = obstacle or _lack_to_run(engine, candidate.program)
            if obstacle:
                results[index] = replace(results[index], reason=obstacle)
                continue
            trial = _Trial(engine, stage, guest, original, candidate)
            result = results[index] = _judge(results[index], trial)
            if len(engines) > 1 and result.original and result.verdict is not Verdict.UNTESTABLE:
                run = stage.portable(result.original)
                if first:
                    results[index] = _against_engine(result, run, *first)
                first = first or (engine.name, run)
    return results


def verify_defense(engine: Engine, guest: Guest, defense: str, stdin: bytes = b"") -> Verification:
    """Rewrites `guest.program` with one of the lab's defenses, and judges the result."""
    return verify([engine], guest, defense, stdin)[0]


def verify_file(
    engine: Engine, guest: Guest, file: Path, stdin: bytes = b"", compare: Comparison | None = None
) -> Verification:
    """Judges `file` as a rewrite of `guest.program`, whoever made it."""
    return verify([engine], guest, file, stdin, compare=compare)[0]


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


def _has_aslr(elf: ElfFile) -> bool:
    manifest = read_manifest(elf)
    return manifest is not None and "aslr" in manifest.defense.split("+")


def _lack_to_run(engine: Engine, elf: ElfFile) -> str | None:
    manifest = read_manifest(elf)
    with suppress(BadInput):  # a later release's
        for name in sorted(parse_defense(manifest.defense if manifest else "none").needs_to_run):
            if name not in capabilities(engine, elf.isa):
                return (
                    f"the defense needs the capability {name} ({CAPABILITIES[name]}), which"
                    f" {engine.name} lacks here; see rewritelab doctor"
                )
    return None


def _read_program(path: Path) -> ElfFile:
    elf = read_elf(path)
    if not elf.entry or not any(
        s.executable and 0 <= elf.entry - s.address < s.size for s in elf.segments
    ):
        raise BadInput(f"{path}: has no entry point in its code; name a program, not a library")
    return elf


def _judge(result: Verification, trial: "_Trial") -> Verification:
    first = trial.judge(result)
    before, after = first.original, first.rewritten
    settled = first.verdict not in (Verdict.DIFFERENT, Verdict.UNTESTABLE)
    if settled or not before or not after or after.limit or not drew_more(after, before):
        return first
    # The two sides were not given the same times or random bytes, so that proved nothing.
    second = replace(trial, stage=trial.stage.coarse()).judge(result)
    if second.original and describe_ending(second.original) == describe_ending(before):
        note = (
            "the rewrite reads the clock or random bytes more often than the original, so both"
            " sides ran again with ones that seldom change"
        )
        return replace(second, notes=(*second.notes, note))
    reason = (
        "the rewrite reads the clock or random bytes more often than the original, which needs"
        " them to change at every reading"
    )
    return replace(first, verdict=Verdict.UNTESTABLE, reason=reason, differences=())


@dataclass(frozen=True)
class _Trial:
    """One rewrite on one stage."""

    engine: Engine
    stage: Stage
    guest: Guest
    original: ElfFile
    candidate: Candidate

    def judge(self, result: Verification) -> Verification:
        stage, guest, candidate = self.stage, self.guest, self.candidate
        modules = Modules(candidate, guest.sysroot)
        started = time.monotonic()
        before = stage.run_original(guest.seed)
        seconds = time.monotonic() - started
        notes = (*result.notes, *stage.notes)
        result = replace(result, original=before, coverage=modules.coverage(None), notes=notes)
        if flaw := flaw_in_original(before) or stage.flaw(before):
            return replace(result, reason=flaw)

        started = time.monotonic()
        after = stage.run_rewritten(guest.seed)
        waited = time.monotonic() - started
        result = replace(
            result,
            rewritten=after,
            coverage=modules.coverage(after.profile, after.record),
            unprotected=modules.unprotected(after.profile),
            notes=(*result.notes, *modules.notes(after.profile), *self._untested(modules)),
        )
        locator = Locator(self.original, candidate, before.record.modules if before.record else ())
        if candidate.hook:
            result = self._with_completeness(result, after, locator)
        culprits = Culprits(stage, guest.seed, locator, before, after)
        garbled = self._garbled_call(culprits)
        if not garbled and (flaw := flaw_in_rewritten(after, before)):
            return replace(result, reason=flaw)

        found = tuple(islice(differences(before, after), _MAX_DIFFERENCES))
        if (output := self._output(before)) and output.path in (after.files or ()):
            found = tuple(each for each in found if each.path != output.path)
            note = f"the plugin's output, {output.given}, was not compared, and is not kept"
            result = replace(result, notes=(*result.notes, note))
        if garbled:
            found = (culprits.of_mismatch(garbled), *found)
        if after.limit and not found:
            allowed = guest.limits.seconds or 0
            # Slow is not different: only a wait far beyond the original's time shows a hang.
            hangs = waited >= allowed >= max(_HANG_FACTOR * seconds, _HANG_MIN_SECONDS)
            # Each new layout costs an emulator far more than the work that is done in it.
            if not hangs or any(
                "trigger" in layer.options for layer in _defense_of(modules).layers
            ):
                return replace(result, reason=f"the rewritten program did not end: {after.limit}")
            found = (in_endings(before, after),)
        if found:
            return self._judge_outputs(result, found, culprits)
        if result.compared == "syscalls" and (result := self._judge_calls(result, culprits)).reason:
            return result
        if candidate.hook and self.engine.records_calls and not after.record:
            return replace(result, reason=_NO_RECORD)
        idle = _why_not_applied(result, self.original, candidate.unchanged)
        if idle := idle or why_no_heap(self.original, candidate.hook, after.record):
            return replace(result, verdict=Verdict.NOT_APPLIED, reason=idle)
        return replace(result, verdict=Verdict.EQUIVALENT)

    def _with_completeness(
        self, result: Verification, after: Observation, locator: Locator
    ) -> Verification:
        if after.record:
            return replace(result, completeness=check_completeness(after.record.tallies, locator))
        return replace(result, completeness=Completeness())

    def _output(self, before: Observation) -> Output | None:
        """The plugin's, unless the original writes that file too."""
        output = self.candidate.hook and self.candidate.hook.output(self.guest.directory)
        return output if output and output.path not in (before.files or ()) else None

    def _untested(self, modules: Modules) -> Iterator[str]:
        engine = self.engine
        for name in sorted(_defense_of(modules).needs_on(self.original.isa)):
            try:
                if name in capabilities(engine, self.original.isa):
                    continue
                lack = f"{engine.name} lacks the capability {name} here"
            except LabError:
                lack = f"whether {engine.name} has the capability {name} is unknown"
            yield f"{lack} ({CAPABILITIES[name]}), so that part of the defense counts as untested"

    def _judge_outputs(
        self, result: Verification, found: tuple[Divergence, ...], culprits: Culprits
    ) -> Verification:
        runs = (culprits.before, culprits.after)
        held = tuple(each for each in found if not shows_own_files(each, *runs, self.candidate))
        if not held:
            return replace(result, reason=_OWN_FILES.format(found[0].place))
        steady, shifted = _steady(held, self.stage, culprits.before, self.guest.seed)
        if not steady or self.candidate.identical:
            how = "in a run with other addresses" if shifted and not steady else "between runs"
            reason = f"the original differs from itself {how}, in {held[0].place}"
            return replace(result, reason=reason)
        crash = culprits.crash()
        return _different(replace(result, crash=crash), culprits.of_outputs(steady, crash))

    def _judge_calls(self, result: Verification, culprits: Culprits) -> Verification:
        """Gives it a reason unless the calls agree."""
        runs, seed = (culprits.before, culprits.after), self.guest.seed
        rules = self._rules(culprits)
        if rules is None:
            return replace(result, reason=_NO_RECORD)

        def repeat(attempt: int) -> tuple[Observation, Observation]:
            shift = _SHIFTS[-1 - attempt // 2 % 2] if attempt % 2 else 0
            return (
                self.stage.run_original(seed, shift, schedule=attempt),
                self.stage.run_rewritten(seed, schedule=attempt),
            )

        finding = compare_calls(*runs, rules, repeat)
        if not finding.compared:
            result = replace(result, compared="outputs")
        if finding.mismatch is None:
            return replace(result, reason=finding.doubt, notes=(*result.notes, *finding.notes))
        if shows_own_files(finding.mismatch.divergence, *runs, self.candidate):
            return replace(result, reason=_OWN_FILES.format(finding.mismatch.divergence.place))
        return _different(result, [culprits.of_mismatch(finding.mismatch)])

    def _rules(self, culprits: Culprits) -> SetAside | None:
        ours, theirs = culprits.before.record, culprits.after.record
        if ours is None or theirs is None:
            return None
        is_ours = read_manifest(self.candidate.program) is not None
        is_added, variables = culprits.locator.is_added, self.candidate.environment
        hook, output = self.candidate.hook, self._output(culprits.before)
        return SetAside(
            ours, theirs, is_added, variables, is_ours=is_ours, hook=hook, output=output
        )

    def _garbled_call(self, culprits: Culprits) -> Mismatch | None:
        """A call that the engine lacks and that only a fault explains. A runtime may need one."""
        ours, theirs, locator = culprits.before.record, culprits.after.record, culprits.locator
        lacking = culprits.after.unsupported
        if not (lacking and ours and theirs and (rules := self._rules(culprits))):
            return None
        made = next((call for call in theirs.calls if call.name in lacking), None)
        if made is None:
            return None
        found = first_mismatch(ours, theirs, rules)
        expected = found.original if found and found.rewritten == made else None
        number = made.name.removeprefix("syscall_")
        own_code = locator.is_listed(made.site) and not locator.is_added(made.site)
        if (
            (number.isdigit() and int(number) >= _NO_SUCH_CALL)
            or (own_code and not self.candidate.environment)
            or (expected and locator.place(expected.site) == locator.place(made.site) != Place())
        ):
            texts = (describe_call(expected) if expected else "no such call", describe_call(made))
            divergence = Divergence("syscall", *texts, call=made.name, thread=made.thread)
            return Mismatch(divergence, None, made)
        return None


def _defense_of(modules: Modules) -> Spec:
    with suppress(BadInput):  # a later release's
        return parse_defense(modules.defense or "none")
    return parse_defense("none")


def _different(result: Verification, found: Sequence[Divergence]) -> Verification:
    reason = f"the first difference is in {found[0].place}"
    return replace(result, verdict=Verdict.DIFFERENT, reason=reason, differences=tuple(found))


def _steady(
    found: tuple[Divergence, ...], stage: Stage, first: Observation, seed: int
) -> tuple[tuple[Divergence, ...], bool]:
    """The differences that remain after the original has had other seeds, speeds and addresses.

    Also whether the last repeat had other addresses.
    """
    for attempt, shift in enumerate(_SHIFTS, 1):
        repeat = stage.run_original(seed ^ attempt, shift, schedule=attempt)
        found = tuple(each for each in found if not (repeat.limit or unsteady(each, first, repeat)))
        if not found:
            break
    return found, bool(shift)


def _why_not_applied(result: Verification, original: ElfFile, unchanged: bool) -> str | None:
    coverage, completeness = result.coverage, result.completeness or Completeness()
    if unchanged:
        return "the rewrite changed nothing that is loaded"
    if count := completeness.bypassed:
        calls = (
            "a system call bypassed the hook:"
            if count == 1
            else f"{count:,} system calls bypassed the hook, first"
        )
        return f"{calls} {completeness.bypasses[0]}"
    if coverage.unit == "sites":
        if completeness.checked:
            return None if completeness.hooked or coverage.executed else "no call reached the hook"
        return None if coverage.protected or original.interpreter else "the rewrite found no site"
    if coverage.protected == 0:
        return "the rewrite protected no function"
    if coverage.executed == 0:
        return "no protected function ran; give the program work that reaches one"
    return None
