"""Sets finished verdicts beside a paper's predictions. Nothing here can change a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from rewritelab.cells import CellResult
from rewritelab.isa import Isa
from rewritelab.papers.model import Entry, Paper

UNTESTABLE = "-"
ERROR = "E"


@dataclass(frozen=True)
class Finding:
    """What the lab found for one entry on one ISA."""

    entry: Entry
    isa: Isa
    results: tuple[CellResult, ...]
    sign: str
    agrees: bool | None
    """None if there is no prediction or no verdict."""
    explanation: str | None
    """Of a difference, if one is on file."""

    @property
    def unexplained(self) -> bool:
        return self.agrees is False and self.explanation is None


def compare(paper: Paper, results: Sequence[CellResult]) -> list[Finding]:
    found = {(r.cell.isa, r.cell.attack.name, str(r.cell.defense)): r for r in results}
    return [
        _finding(paper, entry, isa, tuple(found[isa, *pair] for pair in entry.pairs))
        for entry in paper.entries
        for isa in dict.fromkeys(result.cell.isa for result in results)
        # A shard, or a run that was interrupted, has the cells of some entries only.
        if entry.pairs and all((isa, *pair) in found for pair in entry.pairs)
    ]


def as_json(paper: Paper, result: CellResult, findings: Sequence[Finding]) -> dict[str, object]:
    """The result's usual fields, and the entries of the table that it helps to decide."""
    entries = [
        {
            "row": str(finding.entry.row),
            "column": str(finding.entry.column),
            "predicted": finding.entry.prediction,
            "found": finding.sign,
            "agrees": finding.agrees,
            "explanation": finding.explanation,
        }
        for finding in findings
        if any(each is result for each in finding.results)
    ]
    return result.as_json() | {"paper": {"name": paper.name, "entries": entries}}


def _finding(paper: Paper, entry: Entry, isa: Isa, results: tuple[CellResult, ...]) -> Finding:
    sign = _sign(paper, [result.outcome.verdict for result in results])
    predicted = entry.column.counts_as.get(entry.prediction, entry.prediction)
    comparable = {sign, predicted} <= {paper.vulnerable, paper.mitigated, paper.protected}
    agrees = sign == predicted if comparable else None
    explanation = _explanation(paper, entry, results) if agrees is False else None
    return Finding(entry, isa, results, sign, agrees, explanation)


def _sign(paper: Paper, verdicts: Sequence[str]) -> str:
    if "error" in verdicts:
        return ERROR
    if "untestable" in verdicts:
        return UNTESTABLE
    if verdicts[0] == "succeeded":
        return paper.vulnerable
    return paper.mitigated if "succeeded" in verdicts else paper.protected


def _explanation(paper: Paper, entry: Entry, results: Sequence[CellResult]) -> str | None:
    """A reason on file explains only the verdict that it was written for."""
    expected = [r.expectation for r in results if r.expectation and not r.unexpected]
    if len(expected) < len(results):
        return None
    reasons = " ".join(f"{each.reason} ({each.source})" for each in expected)
    return paper.differences.get((entry.row.name, entry.column.name), reasons)
