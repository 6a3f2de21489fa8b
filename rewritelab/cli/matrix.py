"""`rewritelab matrix`: every attack against every defense, on every ISA."""

import time

import click

from rewritelab.cell_text import matrix_lines
from rewritelab.cells import passed, plan, run_cells
from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, write_json
from rewritelab.cli.terminal import Progress, show, text_width

_EXAMPLES = """\b
Examples:
  rewritelab matrix
  rewritelab matrix --isa riscv64 --defense none --defense shadow-stack
  rewritelab matrix --engine qemu --attack rop --trials 5 --json results.json
"""


@click.command("matrix", epilog=_EXAMPLES)
@click.option("--isa", "isas", multiple=True, metavar="ISA", help="Only this ISA; repeatable.")
@click.option(
    "--defense", "defenses", multiple=True, metavar="SPEC", help="Only this column; repeatable."
)
@click.option(
    "--attack", "attacks", multiple=True, metavar="NAME", help="Only this row; repeatable."
)
@options.engine
@options.seed
@options.trials
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Cells to run at once (default: all cores).",
)
@options.json
def command(
    isas: tuple[str, ...],
    defenses: tuple[str, ...],
    attacks: tuple[str, ...],
    engine: str,
    seed: int,
    trials: int | None,
    jobs: int | None,
    json_path: str | None,
) -> int:
    """Run each attack against each defense, on each ISA.

    Exits with 1 if a verdict is unexpected or an error, or if nothing could be tested.
    `rewritelab list` gives the names.
    """
    started = time.monotonic()
    cells = plan(isas, attacks, defenses, engine=engine, seed=seed, trials=trials)
    options.check_json_path(json_path)
    with Progress(len(cells), "cells") as progress:
        results = run_cells(cells, jobs=jobs, finished=lambda _: progress.advance())
    if json_path is not None:
        documents = [result.as_json() for result in results]
        write_json(json_path, "matrix", seed, documents, time.monotonic() - started)
    if json_path != STDOUT:
        show(matrix_lines(results, text_width()))
    return 0 if passed(results) else 1
