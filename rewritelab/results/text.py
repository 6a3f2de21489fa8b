"""A review as plain text, for the terminal and for JUnit. Callers make the lines printable."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from rewritelab.cli.output import printable
from rewritelab.oracles.equivalence import Divergence
from rewritelab.results.document import Change, Comparison, Result
from rewritelab.results.keys import title_of
from rewritelab.results.review import COMPARED, Case, Review

_KINDS = ("regressed", "vanished", "fixed", "changed", "new")
_HARMLESS_SHOWN = 20


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def place_of(divergence: Mapping[str, Any]) -> str:
    where = {name: divergence.get(name) for name in ("path", "offset", "line", "call", "thread")}
    return Divergence(divergence["kind"], "", "", **where).place


def side_of(divergence: Mapping[str, Any], side: str) -> str:
    """Quoted and spelled out, since the difference may be a space or a newline."""
    text = printable(divergence[side])
    if divergence.get("offset") is None:
        return text
    return f'"{text}"' if text else "(nothing more)"


def change_text(change: Change) -> str:
    if change.before is None:
        return str(change.after)
    return f"was {change.before}" + (f", now {change.after}" if change.after else ", now missing")


def comparison_summary(comparison: Comparison) -> str:
    kinds: Counter[str] = Counter(change.kind for change in comparison.changes)
    counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in _KINDS if kinds[kind])
    left = f", {comparison.deferred:,} not run here" if comparison.deferred else ""
    return f"{counted(comparison.compared, 'cell')} compared{left}; {counts or 'no change'}"


def comparison_lines(review: Review, comparison: Comparison) -> Iterator[str]:
    """All that got worse, and the first of each other kind."""
    yield f"Baseline {comparison.file}: {comparison_summary(comparison)}."
    if comparison.is_empty:
        yield review.problems[COMPARED]
        return
    for kind in _KINDS:
        changes = [change for change in comparison.changes if change.kind == kind]
        shown = [c for n, c in enumerate(changes) if c.is_worse or n < _HARMLESS_SHOWN]
        for change in shown:
            title = title_of(change.key, verifies=review.document.verifies)
            yield f"  {kind:<10} {title}: {change_text(change)}"
            if change.is_worse and change.result is not None:
                yield from (f"{'':<11}{line}" for line in _pointers(review.cases[change.result]))
        if len(shown) < len(changes):
            yield f"  {kind:<10} and {len(changes) - len(shown):,} more, which --json lists"


def summary_lines(review: Review) -> Iterator[str]:
    """What fails, and the verdicts on each ISA."""
    for case in review.failing:
        yield f"{case.title} on {case.result['isa']}: {'; '.join(case.problems)}"
        yield from _pointers(case)
        yield ""
    tallies: dict[str, Counter[str]] = {}
    for result in review.document.results:
        place = f"{result['isa']}, {result['engine']}"
        tallies.setdefault(place, Counter())[result["verdict"]] += 1
    for place, tally in tallies.items():
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(tally.items()))
        yield f"{place:<{max(map(len, tallies))}}  {counts}"


def case_lines(case: Case) -> Iterator[str]:
    """Everything about one that fails; the outline of one that does not."""
    result = case.result
    if "attack" in result:
        yield from _cell_lines(case)
    elif result.get("text"):
        yield from result["text"].split("\n")
    else:
        yield from _early_verify_lines(result)
    if case.change:
        yield from ("", f"Baseline: {change_text(case.change)}")
    if result.get("replay"):
        yield from ("", f"Replay: {result['replay']}")


def _pointers(case: Case) -> Iterator[str]:
    for label, text in (("cause", case.cause), ("replay", case.result.get("replay"))):
        if text:
            yield f"  {label:<7} {text}"


def _cell_lines(case: Case) -> Iterator[str]:
    result = case.result
    yield f"{result['verdict']}: {case.title} ({result['isa']}, {result['engine']})"
    yield f"  cause     {result['cause']['kind']}: {case.cause}"
    if result["trials"] > 1:
        yield f"  trials    {result['successes']} of {result['trials']} reached the goal"
    if result.get("failed_step"):
        yield f"  failed at {result['failed_step']}"
    if expectation := result.get("expectation"):
        yield "  expected  {verdict}. {reason} ({source})".format_map(expectation)
    if not case.fails:
        return
    for n, step in enumerate(result.get("steps", ()), 1):
        yield f"{n}. {step['name']}: {step['detail']}"
        yield from (f"     {line}" for line in step["listing"])
    for stream, text in (result.get("output") or {}).items():
        if text and stream in ("stdout", "stderr"):
            yield from ("", f"The victim's {stream}:", *(f"  {line}" for line in text.split("\n")))


def _early_verify_lines(result: Result) -> Iterator[str]:
    """For a result that was written without its `text`."""
    yield "{verdict}: {program} ({isa}, {defense}, {engine})".format_map(result)
    yield from (f"  {note}" for note in (result.get("reason"), *result.get("notes", ())) if note)
    for field, title in (("divergence", "First difference"), ("disagreement", "Engines disagree")):
        if difference := result.get(field):
            yield from ("", f"{title}: {place_of(difference)}")
            for side in ("original", "rewritten"):
                yield f"  {side:<10} {side_of(difference, side)}"
