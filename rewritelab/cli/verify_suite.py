"""`verify --suite`: runs the tests of a suite file, and shows a summary."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from click import style

from rewritelab.cli.output import complain, printable
from rewritelab.cli.reporting import Reports
from rewritelab.cli.terminal import Progress, interrupted_by_signals, show, text_width
from rewritelab.oracles.verification import Verdict
from rewritelab.results.document import Document, Shard
from rewritelab.results.shards import choose_shard
from rewritelab.suites.plan import Case, Overrides, plan_suite
from rewritelab.suites.running import Finished, run_cases
from rewritelab.tables import Column, table_lines

_LONGEST_LABEL = 40


def verify_suite(
    path: Path,
    overrides: Overrides,
    jobs: int | None,
    shard: tuple[int, int] | None,
    reports: Reports,
) -> int:
    started = time.monotonic()
    planned = plan_suite(path, overrides)
    reports.check("verify", [path, *{file for case in planned for file in case.job.inputs}])
    part, cases = _shard_of(planned, *shard) if shard else (None, planned)

    done = _run(cases, jobs)
    interrupted = len(done) < len(cases)
    finished = [each for n in sorted(done) for each in done[n]]
    if reports.shows_text:
        show(summary_lines(finished, text_width()))
    results = [each.result for each in finished]
    seconds = time.monotonic() - started
    document = Document("verify", overrides.seed, results, seconds, part, interrupted)
    review = reports.publish(document, planned=[key for case in planned for key in case.keys])
    if interrupted:
        complain(f"interrupted; kept the {len(done)} of {len(cases)} cases that had finished")
        raise KeyboardInterrupt
    return 0 if review.passed else 1


def summary_lines(finished: Sequence[Finished], width: int) -> Iterator[str]:
    """The failures come first, since a CI log is read from its end."""
    for each in finished:
        if not each.passed:
            yield from (each.text, "")
    cells = defaultdict[tuple[str, str], list[Finished]](list)
    for each in finished:
        cells[each.case.label, each.case.isa.name].append(each)
    labels = list(dict.fromkeys(label for label, _ in cells))
    columns = [
        Column("", [isa], [_counts(cells[label, isa]) or "-" for label in labels])
        for isa in dict.fromkeys(isa for _, isa in cells)
    ]
    yield from table_lines([_shortened(printable(label)) for label in labels], columns, width)
    yield f"{len(finished)} result{'s' * (len(finished) != 1)}: {_counts(finished)}"


def _shortened(label: str) -> str:
    half = (_LONGEST_LABEL - 3) // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}...{label[-half:]}"


def _counts(finished: Sequence[Finished]) -> str:
    counts = Counter(each.result["verdict"] for each in finished)
    return ", ".join(
        style(f"{counts[verdict]} {verdict}", "green" if verdict is Verdict.EQUIVALENT else "red")
        for verdict in Verdict
        if counts[verdict]
    )


def _shard_of(cases: Sequence[Case], index: int, count: int) -> tuple[Shard, list[Case]]:
    """A case's engines stay together, since they are held to each other."""
    owners = [n for n, case in enumerate(cases) for _ in case.job.engines]
    # The checkout can lie elsewhere for each CI job.
    jobs = [replace(case.job, directory=None, rewriter_directory=None) for case in cases]
    part = choose_shard([f"{jobs[n].name} {jobs[n].replay}" for n in owners], index, count, owners)
    return part, [cases[n] for n in dict.fromkeys(owners[at] for at in part.positions)]


def _run(cases: Sequence[Case], jobs: int | None) -> dict[int, list[Finished]]:
    """After an interruption, gives the results so far, if there are any."""
    done: dict[int, list[Finished]] = {}
    try:
        with (
            interrupted_by_signals(),
            Progress(len(cases), "cases") as progress,
            closing(run_cases(cases, jobs)) as runs,
        ):
            for n, results in runs:
                done[n] = results
                progress.advance()
    except KeyboardInterrupt:
        if not done:
            raise
    return done
