"""`rewritelab merge`: joins the JSON of several jobs, and reports on the whole."""

from dataclasses import replace
from pathlib import Path

import click

from rewritelab.cli import reporting
from rewritelab.cli.output import complain, printable
from rewritelab.cli.reporting import Reports
from rewritelab.cli.terminal import show
from rewritelab.results.merging import merge
from rewritelab.results.review import COMPARED, review_of
from rewritelab.results.text import counted, summary_lines

_EXAMPLES = """\b
Examples:
  rewritelab merge part1.json part2.json --json results.json
  rewritelab merge part*.json --baseline baseline.json --junit junit.xml
  rewritelab merge results.json --html report.html
"""


@click.command("merge", epilog=_EXAMPLES)
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@reporting.report_options
def command(files: tuple[Path, ...], reports: Reports) -> int:
    """Join the JSON of shards or of separate runs, and report on the whole.

    Takes results of `matrix` and `attack`, or of `verify`. Exits as one run of them all would have.
    """
    document = merge(files)
    reports.check(document.command, files)
    if reports.shows_text:
        show(map(printable, summary_lines(review_of(replace(document, baseline=None)))))
    review = reports.publish(document)
    if reports.shows_text:
        whole = f"{counted(len(review.cases), 'result')} from {counted(len(files), 'file')}"
        failing = len(review.failing) + len(review.vanished)
        outcome = "passed" if review.passed else f"{failing:,} failed" if failing else "failed"
        show([f"{whole}: {outcome}."])
    for check, problem in review.problems.items():
        if check != COMPARED:  # the comparison has said so
            complain(problem)
    if document.interrupted:
        raise KeyboardInterrupt
    return 0 if review.passed else 1
