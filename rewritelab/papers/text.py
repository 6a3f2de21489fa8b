"""A paper's table as text: each entry has the prediction, and then a sign for each ISA."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from click import style

from rewritelab.cell_text import closing_lines
from rewritelab.cells import CellResult
from rewritelab.papers.comparison import ERROR, UNTESTABLE, Finding
from rewritelab.papers.model import Entry, Heading, Paper
from rewritelab.tables import Column, table_lines, wrap

ASCII_SIGNS = str.maketrans("●▲✗", "Y~N")
"""For a terminal that lacks the paper's own."""

_HEADING_WIDTH = 9
_LEGEND = {
    UNTESTABLE: "untestable: this engine cannot test it",
    ERROR: "error: a control or the lab failed, so there is no verdict",
}


def paper_lines(
    paper: Paper, findings: Sequence[Finding], results: Sequence[CellResult], width: int
) -> Iterator[str]:
    isas = ", ".join(dict.fromkeys(finding.isa.name for finding in findings))
    differing = list(dict.fromkeys(f.entry for f in findings if f.agrees is False))
    yield from (style(line, bold=True) for line in wrap(paper.title, width))
    yield from wrap(paper.note, width)
    yield ""
    yield from wrap(f"Each entry is the prediction, a colon, and the verdict on {isas}.", width)
    yield ""
    yield from _table(paper, findings, differing, width)
    signs = {finding.sign for finding in findings}
    legend = {**paper.legend, **{sign: text for sign, text in _LEGEND.items() if sign in signs}}
    if differing:
        legend["*1"] = "a verdict differs from the prediction; see below"
    for sign, meaning in legend.items():
        yield from wrap(meaning, width, sign.ljust(max(map(len, legend)) + 2))
    yield ""
    yield from _counterparts(paper, width)
    for number, entry in enumerate(differing, 1):
        own = [f for f in findings if f.entry == entry and f.agrees is False]
        yield from _difference(number, own, width)
    yield from closing_lines(results, width)
    yield from wrap(_summary(findings), width)


def _table(
    paper: Paper, findings: Sequence[Finding], differing: Sequence[Entry], width: int
) -> Iterator[str]:
    rows: list[tuple[str, Heading | None]] = []
    for group, members in groupby(paper.rows, lambda row: row.group):
        rows += [(group, None), *((f" {row.name}", row) for row in members)]
    columns = []
    for column in paper.columns:
        entries = {entry.row: entry for entry in paper.entries if entry.column == column}
        size = max(len(entry.printed) for entry in entries.values())
        cells = [_cell(entries[row], size, findings, differing) if row else "" for _, row in rows]
        heading = textwrap.wrap(column.name, _HEADING_WIDTH, break_long_words=False)
        columns.append(Column(column.group, heading, cells))
    return table_lines([text for text, _ in rows], columns, width)


def _cell(entry: Entry, size: int, findings: Sequence[Finding], differing: Sequence[Entry]) -> str:
    signs = "".join(_colored(finding) for finding in findings if finding.entry == entry)
    if not signs:
        return entry.printed
    mark = f"*{differing.index(entry) + 1}" if entry in differing else ""
    return f"{entry.printed:<{size}}:{signs}{mark}"


def _colored(finding: Finding) -> str:
    if finding.unexplained or finding.sign == ERROR:
        return style(finding.sign, fg="red", bold=True)
    return style(finding.sign, fg={True: "green", False: "yellow", None: None}[finding.agrees])


def _counterparts(paper: Paper, width: int) -> Iterator[str]:
    yield style("In the lab", bold=True)
    for heading in (*paper.rows, *paper.columns):
        ours = heading.defense or " and ".join(heading.attacks) or "no counterpart"
        if ours != heading.name:
            remark = f"; {heading.remark}" if heading.remark else ""
            if len(ours) + 4 > width:
                ours = ours.replace(",", ", ")
            yield from wrap(f"{heading}: {ours}{remark}", width, "  ", hanging="    ")
    yield ""


def _difference(number: int, findings: Sequence[Finding], width: int) -> Iterator[str]:
    entry, lead = findings[0].entry, f"*{number} "
    yield from wrap(f"{entry.row} / {entry.column}: predicted {entry.prediction}.", width, lead)
    alike: dict[tuple[str, str | None], list[str]] = {}
    for finding in findings:
        alike.setdefault((finding.sign, finding.explanation), []).append(finding.isa.name)
    for (sign, explanation), isas in alike.items():
        why = explanation or "UNEXPLAINED: no expectation on file accounts for it."
        yield from wrap(f"{sign} on {', '.join(isas)}. {why}", width, " " * len(lead))
    yield ""


def _standing(finding: Finding) -> str:
    if finding.sign in _LEGEND:
        return "without a verdict"
    if finding.agrees is None:
        return "without a prediction"
    if finding.agrees:
        return "as predicted"
    return "different and unexplained" if finding.unexplained else "different and explained"


def _summary(findings: Sequence[Finding]) -> str:
    counts = Counter(map(_standing, findings))
    parts = ", ".join(f"{count} {standing}" for standing, count in counts.most_common())
    return f"{len(findings)} entries of the table, counting each ISA: {parts}."
