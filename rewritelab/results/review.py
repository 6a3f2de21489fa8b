"""Decides once what in a document fails, so that no report can be green when the run is red."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rewritelab.cell_setup import REQUIRED
from rewritelab.results.document import Change, Document, Result
from rewritelab.results.keys import subject_of

Status = Literal["passed", "failure", "error", "skipped"]
COMPARED = "something was compared"


@dataclass(frozen=True)
class Case:
    number: int
    """Its place among the results, from 0."""
    result: Result
    change: Change | None
    status: Status
    problems: tuple[str, ...]
    """Why it fails, in a line each."""

    @property
    def fails(self) -> bool:
        return bool(self.problems)

    @property
    def subject(self) -> str:
        return subject_of(self.result)

    @property
    def title(self) -> str:
        relation = "against" if "attack" in self.result else "under"
        return f"{self.subject} {relation} {self.result['defense']}"

    @property
    def cause(self) -> str:
        if "attack" in self.result:
            return str(self.result["cause"]["detail"])
        return self.result.get("reason") or ""


@dataclass(frozen=True)
class Review:
    document: Document
    cases: tuple[Case, ...]
    vanished: tuple[Change, ...]
    problems: Mapping[str, str]
    """Those of the run as a whole, each under the name of the check that it fails."""

    @property
    def failing(self) -> list[Case]:
        """Regressions first: they are what the last change did."""
        failing = (case for case in self.cases if case.fails)
        return sorted(failing, key=lambda case: not (case.change and case.change.is_worse))

    @property
    def passed(self) -> bool:
        return not (self.failing or self.vanished or self.problems)

    @property
    def verdicts(self) -> Counter[str]:
        return Counter(case.result["verdict"] for case in self.cases)

    @property
    def standings(self) -> Counter[str]:
        """How the attacks that were judged stand to their predictions."""
        judged = (c.result for c in self.cases if c.result["verdict"] in ("succeeded", "blocked"))
        return Counter(map(_standing, judged))


def review_of(document: Document) -> Review:
    changes = document.baseline.changes if document.baseline else ()
    placed = {change.result: change for change in changes}
    cases = tuple(_case(n, result, placed.get(n)) for n, result in enumerate(document.results))
    unplaced = tuple(change for change in changes if change.is_worse and change.result is None)
    return Review(document, cases, unplaced, dict(_run_problems(document)))


def paper_entries(result: Result) -> list[Mapping[str, Any]]:
    return list((result.get("paper") or {}).get("entries", ()))


def _standing(result: Result) -> str:
    if result["expected"] is None:
        return "without an expectation"
    return "as expected" if result["expected"] == result["verdict"] else "unexpected"


def _case(number: int, result: Result, change: Change | None) -> Case:
    verdict = result["verdict"]
    problems = list(_problems(result))
    if change and change.is_worse:
        problems.insert(0, f"{verdict}, but the baseline has {change.before}")
    status: Status = "skipped" if verdict == "untestable" else "passed"
    if problems:
        status = "error" if verdict in ("error", "untestable") else "failure"
    return Case(number, result, change, status, tuple(problems))


def _problems(result: Result) -> Iterator[str]:
    verdict = result["verdict"]
    if "attack" not in result:
        if verdict != "equivalent":
            yield verdict
        return
    if verdict == "error":
        yield "error, so there is no verdict"
    elif result.get("expected") not in (None, verdict) and (
        verdict != "untestable" or (result.get("expectation") or {}).get("source") == REQUIRED
    ):
        yield f"{verdict}, but expected {result['expected']}"
    for entry in paper_entries(result):
        if entry["agrees"] is False and entry["explanation"] is None:
            yield (
                f"the paper has {entry['predicted']} for {entry['row']} under {entry['column']},"
                f" the lab finds {entry['found']}, and no reason is on file"
            )


def _run_problems(document: Document) -> Iterator[tuple[str, str]]:
    if document.interrupted:
        yield "the run finished", "The run was interrupted; these are the results that it had."
    untested = all(result["verdict"] == "untestable" for result in document.results)
    # An untestable verify is already an error of its own.
    if untested and not (document.verifies and document.results):
        yield "something was tested", "Nothing was tested; `rewritelab doctor` says what can be."
    if document.baseline and document.baseline.is_empty:
        cause = f"No cell was compared: {document.baseline.file} has none of this run's."
        yield COMPARED, f"{cause} Use the same ISAs, engine and defenses as it did."
