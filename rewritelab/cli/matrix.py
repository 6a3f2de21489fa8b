"""`rewritelab matrix`: attacks against defenses, on every ISA."""

import sys
import time
from collections.abc import Sequence

import click

from rewritelab.attacks import ATTACKS
from rewritelab.cell_text import closing_lines, matrix_lines
from rewritelab.cells import Cell, CellResult, Setup, choose, plan_pairs, run_cells
from rewritelab.cli import options, reporting
from rewritelab.cli.output import complain
from rewritelab.cli.reporting import Reports
from rewritelab.cli.setup_options import setup_options
from rewritelab.cli.terminal import Progress, interrupted_by_signals, show, text_width
from rewritelab.extensions import problems
from rewritelab.isa.errors import BadInput
from rewritelab.papers import PAPERS, Paper, comparison, find_paper
from rewritelab.papers.text import ASCII_SIGNS, paper_lines
from rewritelab.results.document import Document, Key, Shard
from rewritelab.results.shards import choose_shard
from rewritelab.selection import SLOW
from rewritelab.tables import wrap

_EXAMPLES = """\b
Examples:
  rewritelab matrix
  rewritelab matrix --paper dang
  rewritelab matrix --isa riscv64 --defense none --defense shadow-stack
  rewritelab matrix --engine qemu --attack rop --trials 5 --json results.json
  rewritelab matrix --shard 2/4 --json part2.json
  rewritelab matrix --rewriter 'mytool {in} -o {out}' --require-blocked stack-smash
"""
_USUAL = Setup()


@click.command("matrix", epilog=_EXAMPLES)
@click.option("--isa", "isas", multiple=True, metavar="ISA", help="Only this ISA; repeatable.")
@click.option(
    "--defense", "defenses", multiple=True, metavar="SPEC", help="Only this defense; repeatable."
)
@click.option(
    "--attack", "attacks", multiple=True, metavar="NAME", help="Only this attack; repeatable."
)
@click.option(
    "--paper",
    "papers",
    multiple=True,
    metavar="|".join(PAPERS),
    help="That paper's own table, with our verdicts beside its predictions.",
)
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Every attack against every defense of the default matrix and the papers. Slow.",
)
@setup_options
@options.engine
@options.seed
@options.trials
@options.jobs
@options.shard
@click.option("--scheduler", metavar="ADDRESS", help="Run the cells on this Dask cluster.")
@reporting.report_options
def command(
    isas: tuple[str, ...],
    defenses: tuple[str, ...],
    attacks: tuple[str, ...],
    papers: tuple[str, ...],
    everything: bool,
    engine: str,
    seed: int,
    trials: int | None,
    jobs: int | None,
    reports: Reports,
    shard: tuple[int, int] | None = None,
    scheduler: str | None = None,
    setup: Setup = _USUAL,
) -> int:
    """Run attacks against defenses, on each ISA.

    Exits with 1 if a verdict is unexpected or an error, or if nothing could be tested.
    `rewritelab list` gives the names.
    """
    started = time.monotonic()
    paper = _chosen_paper(papers, attacks, defenses, everything, setup)
    pairs = paper.pairs if paper else choose(attacks, defenses, setup, everything=everything)
    planned = plan_pairs(isas, pairs, engine=engine, seed=seed, trials=trials, setup=setup)
    part = shard and _shard_of(planned, *shard, by_column=paper is not None)
    cells = [planned[n] for n in part.positions] if part else planned
    reports.check("matrix")
    if slow := sum((cell.attack.name, str(cell.defense)) in SLOW for cell in cells):
        complain(f"brop against rerandomize takes up to two minutes a cell, and has {slow} here")

    results = _run(cells, jobs, scheduler)
    for problem in problems():
        complain(problem)
    interrupted = len(results) < len(cells)
    findings = comparison.compare(paper, results) if paper else []
    if reports.shows_text:
        if part or interrupted:
            show(closing_lines(results, text_width()))
        elif paper:
            _show_paper(paper, findings, results)
        else:
            _show_matrix(
                results, is_default=not (attacks or defenses or everything or setup.has_tool)
            )
    documents = [
        comparison.as_json(paper, result, findings) if paper else result.as_json()
        for result in results
    ]
    document = Document("matrix", seed, documents, time.monotonic() - started, part, interrupted)
    review = reports.publish(document, planned=[cell.key for cell in planned])
    if interrupted:
        complain(f"interrupted; kept the {len(results)} of {len(cells)} cells that had finished")
        raise KeyboardInterrupt
    return 0 if review.passed else 1


def _shard_of(cells: Sequence[Cell], index: int, count: int, *, by_column: bool) -> Shard:
    """An entry of a paper's table can rest on several attacks, which must then stay together."""
    columns = [(cell.isa, str(cell.defense)) for cell in cells] if by_column else None
    return choose_shard([cell.replay for cell in cells], index, count, columns)


def _run(cells: Sequence[Cell], jobs: int | None, scheduler: str | None) -> list[CellResult]:
    """After an interruption, gives the results so far, if there are any."""
    done: dict[Key, CellResult] = {}

    def finished(result: CellResult) -> None:
        done[result.cell.key] = result
        progress.advance()

    try:
        with interrupted_by_signals(), Progress(len(cells), "cells") as progress:
            return run_cells(cells, jobs=jobs, finished=finished, scheduler=scheduler)
    except KeyboardInterrupt:
        if not done:
            raise
        return [done[cell.key] for cell in cells if cell.key in done]


def _chosen_paper(
    names: Sequence[str],
    attacks: Sequence[str],
    defenses: Sequence[str],
    everything: bool,
    setup: Setup,
) -> Paper | None:
    """Also refuses the options that cannot go together."""
    papers = {paper.name: paper for paper in map(find_paper, names)}
    if len(papers) > 1:
        raise BadInput(f"--paper names {' and '.join(papers)}; run one at a time, or use --all")
    choices = {"--all": everything, "--attack": attacks, "--defense": defenses}
    choices |= {**dict.fromkeys(setup.commands, True), "--require-blocked": setup.require_blocked}
    for flag, given in choices.items():
        if papers and given:
            raise BadInput(f"--paper chooses the attacks and defenses itself; leave {flag} out")
    if everything and attacks and defenses:
        raise BadInput("--attack and --defense together leave nothing for --all; leave it out")
    return next(iter(papers.values()), None)


def _show_paper(
    paper: Paper, findings: Sequence[comparison.Finding], results: Sequence[CellResult]
) -> None:
    lines = paper_lines(paper, findings, results, text_width())
    has_signs = paper.protected.encode(sys.stdout.encoding, "ignore")
    show(lines if has_signs else (line.translate(ASCII_SIGNS) for line in lines))


def _show_matrix(results: Sequence[CellResult], *, is_default: bool) -> None:
    show(matrix_lines(results, text_width()))
    if is_default:
        shown = len({result.cell.attack for result in results})
        hint = f"These are {shown} of {len(ATTACKS)} attacks. See also --all and --paper."
        show(wrap(hint, text_width()))
