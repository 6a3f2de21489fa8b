"""Shows a `Verification` as text and as JSON. Nothing is judged here."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain

from rewritelab.cli.output import printable
from rewritelab.emu.guest import Observation
from rewritelab.oracles.completeness import Completeness
from rewritelab.oracles.coverage import Coverage
from rewritelab.oracles.equivalence import Divergence, describe_ending
from rewritelab.oracles.locations import Location, Place
from rewritelab.oracles.verification import Verification
from rewritelab.verify_job import VerifyJob, escape_stdin

_DIFFERENCES_SHOWN = 4
_CALLERS_SHOWN = 10
_PLACES_SHOWN = 10


def as_json(result: Verification, job: VerifyJob | None = None) -> dict[str, object]:
    share = result.coverage.protected_share
    return {
        "name": job and job.name,
        "program": result.program,
        "arguments": list(job.arguments) if job else [],
        "isa": result.isa.name,
        "engine": result.engine,
        "defense": result.defense,
        "verdict": result.verdict.value,
        "reason": result.reason,
        "divergence": result.divergence and asdict(result.divergence),
        "compared": result.compared,
        "crash": result.crash and asdict(result.crash),
        "coverage": {**asdict(result.coverage), "protected_share": share},
        "completeness": result.completeness and asdict(result.completeness),
        "unprotected": [{"path": path, "reason": why} for path, why in result.unprotected.items()],
        "disagreement": result.disagreement and asdict(result.disagreement),
        "original": result.original and _run_as_json(result.original),
        "rewritten": result.rewritten and _run_as_json(result.rewritten),
        "notes": list(_notes(result)),
        "replay": job and job.replay,
        "text": as_text(result),
    }


def as_text(result: Verification, job: VerifyJob | None = None) -> str:
    """The first word is the verdict. With `job`, the last line is the command that replays it."""
    subject = result.program
    if job:
        subject = job.name or " ".join([subject, *map(_quoted, job.arguments)])
    lines = [f"{result.verdict}: {subject} ({result.isa}, {result.defense}, {result.engine})"]
    lines += [f"  {label:<11} {text}" for label, text in _rows(result)]
    for index, difference in enumerate(result.differences[:_DIFFERENCES_SHOWN]):
        lines += ["", *_difference(difference, "Also" if index else "First difference")]
        if difference.location and not (result.crash and difference.kind == "status"):
            lines += _location(difference.location)
    if len(result.differences) > _DIFFERENCES_SHOWN:
        lines += ["", "More files differ."]
    if crash := result.crash:
        lines += ["", "The rewritten program died" + (f": {crash.why}" if crash.why else "")]
        lines += _location(crash.location)
    if result.disagreement:
        labels = ("elsewhere", result.engine)
        lines += ["", *_difference(result.disagreement, "The engines disagree", labels)]
    if job:
        lines += [f"Replay: {' '.join(map(_quoted, job.command))}"]
    return "\n".join(map(printable, lines))


def _quoted(word: str) -> str:
    """For a shell, and on one line with no control character."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + escape_stdin(os.fsencode(word)).replace("'", r"\'") + "'"


def _run_as_json(run: Observation) -> dict[str, object]:
    return {
        "status": run.status,
        "signal": run.signal,
        "limit": run.limit,
        "stdout_bytes": len(run.stdout),
        "stderr_bytes": len(run.stderr),
        "files": sorted(run.files or ()),
    }


def _rows(result: Verification) -> Iterator[tuple[str, str]]:
    if result.reason and not result.differences:
        yield "reason", result.reason
    for label, run in (("original", result.original), ("rewritten", result.rewritten)):
        if run:
            files = len(run.files or ())
            streams = f"stdout {len(run.stdout):,} bytes, stderr {len(run.stderr):,} bytes"
            changed = f"{files} file{'s' * (files != 1)} changed"
            yield label, f"{describe_ending(run)}; {streams}, {changed}"
    if result.rewritten:
        yield (
            "compared",
            "outputs" + (" only" if result.compared == "outputs" else " and system calls"),
        )
        yield from zip(("coverage", ""), _coverage(result.coverage), strict=False)
    if result.completeness:
        yield from _completeness(result.completeness)
    for path, why in result.unprotected.items():
        yield "unprotected", f"{path}: {why}"
    for note in _notes(result):
        yield "note", note


def _completeness(found: Completeness) -> Iterator[tuple[str, str]]:
    if not found.checked:
        yield "hook", "completeness was not checked: only unicorn sees the calls that bypass a hook"
        return
    bypassed = f"{found.bypassed:,}" if found.bypassed else "none"
    counts = f"{_calls(found.hooked or 0)} went through it and {bypassed} bypassed it"
    yield "hook", f"{counts}; the defense made {found.own:,} of its own"
    for bypass in found.bypasses[:_PLACES_SHOWN]:
        yield "bypass", str(bypass) + (f", {bypass.count:,} times" if bypass.count > 1 else "")
    for each in found.unhooked[:_PLACES_SHOWN]:
        yield "unhooked", f"{each.program} was not rewritten, and made {_calls(each.count)}"
    for label, listed in (("bypass", found.bypasses), ("unhooked", found.unhooked)):
        if len(listed) > _PLACES_SHOWN:
            yield label, f"and {len(listed) - _PLACES_SHOWN:,} more, which --json lists"


def _calls(count: int) -> str:
    return f"{count:,} call{'s' * (count != 1)}"


def _coverage(coverage: Coverage) -> Iterator[str]:
    if coverage.unit == "sites":
        hooked = f"{coverage.protected:,} system-call sites hooked"
        if coverage.executed is None:
            yield f"{hooked} in the program itself; which of them ran was not counted"
        else:
            yield f"{hooked}; {coverage.executed:,} of them ran"
        return
    if coverage.protected is None:
        yield "unknown: the rewritten file does not record what was protected"
        return
    if not coverage.functions:
        yield "no function protected"
        return
    protected = f"{coverage.protected:,} of {coverage.functions:,} functions protected"
    if coverage.executed is None:
        yield f"{protected}; which of them ran was not counted"
        return
    yield f"{protected}; {coverage.executed:,} of them ran"
    if coverage.instructions:
        # Rounded down, so that 100% means all.
        tenths = 1000 * (coverage.protected_instructions or 0) // coverage.instructions
        yield (
            f"{tenths / 10:.1f}% of {coverage.instructions:,} executed instructions"
            " were in protected functions"
        )


def _notes(result: Verification) -> Iterator[str]:
    yield from result.notes
    could_compare = (
        result.rewritten and result.rewritten.record and "plugin=mvx" not in result.defense
    )
    if could_compare and result.compared == "outputs":
        yield "this compares outputs only; --compare syscalls asks for the system calls too"
    runs = [run for run in (result.original, result.rewritten) if run]
    if denied := sorted(set(chain.from_iterable(run.denied for run in runs))):
        more = f" and {len(denied) - 3} more" if len(denied) > 3 else ""
        yield f"not readable without --readable: {', '.join(denied[:3])}{more}"
    if result.original and result.original.status != 0 and result.rewritten:
        said = result.original.stderr[:120].partition(b"\n")[0].decode(errors="backslashreplace")
        yield "the original itself did not exit with 0" + (f"; it said: {said}" if said else "")


def _difference(
    difference: Divergence, title: str, labels: tuple[str, str] = ("original", "rewritten")
) -> Iterator[str]:
    yield f"{title}: {difference.place}"
    for label, text in zip(labels, (difference.original, difference.rewritten), strict=True):
        if difference.offset is not None:
            text = f'"{text}"' if text else "(nothing more)"
        yield f"  {label:<10} {text}"


def _location(location: Location) -> Iterator[str]:
    yield f"  {'at':<10} {_place(location)}"
    for caller in location.callers[:_CALLERS_SHOWN]:
        yield f"  {'called by':<10} {_place(caller)}"


def _place(place: Place) -> str:
    if place.address is None:
        return "an address outside the original's code"
    where = f"{place.address:#x} in {place.module}"
    return f"{place.function} ({where})" if place.function else where
