"""`rewritelab attack`: one cell of the matrix."""

import time

import click

from rewritelab.cell_setup import EXTERNAL, Setup
from rewritelab.cell_text import cell_lines
from rewritelab.cells import plan_pairs, run_cells
from rewritelab.cli import options, reporting
from rewritelab.cli.output import complain
from rewritelab.cli.reporting import Reports
from rewritelab.cli.setup_options import setup_options
from rewritelab.cli.terminal import show, text_width
from rewritelab.extensions import problems
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.errors import BadInput
from rewritelab.results.document import Document

_EXAMPLES = """\b
Examples:
  rewritelab attack stack-smash
  rewritelab attack rop --isa riscv64 --defense shadow-stack --explain
  rewritelab attack stack-smash --cc 'gcc -fstack-protector-all'
"""
_USUAL = Setup()


@click.command("attack", epilog=_EXAMPLES)
@click.argument("name")
@click.option("--isa", metavar="ISA", help="x86_64, aarch64 or riscv64 (default: this machine's).")
@click.option("--defense", metavar="SPEC", help="The defense (default none).")
@setup_options
@options.engine
@options.seed
@options.trials
@click.option("--explain", is_flag=True, help="Show the attack's steps.")
@reporting.report_options
def command(
    name: str,
    isa: str | None,
    defense: str | None,
    engine: str,
    seed: int,
    trials: int | None,
    explain: bool,
    reports: Reports,
    setup: Setup = _USUAL,
) -> int:
    """Run one attack against one defense, with both controls.

    Exits with 1 if the verdict is unexpected, untestable or an error.
    """
    started = time.monotonic()
    isa = (host_isa() or ISAS[0]).name if isa is None else isa
    pairs = [(name, _column(defense, setup))]
    cells = plan_pairs([isa], pairs, engine=engine, seed=seed, trials=trials, setup=setup)
    for other in sorted(set(setup.require_blocked) - {name}):
        raise BadInput(f"--require-blocked names {other}, but only {name} runs; use `matrix`")
    reports.check("attack")
    [result] = run_cells(cells)
    for problem in problems():
        complain(problem)
    if reports.shows_text:
        show(cell_lines(result, text_width(), explain=explain))
    document = Document("attack", seed, [result.as_json()], time.monotonic() - started)
    return 0 if reports.publish(document).passed else 1


def _column(defense: str | None, setup: Setup) -> str:
    if not setup.has_tool:
        return "none" if defense is None else defense
    if defense not in (None, EXTERNAL):
        flag = next(iter(setup.commands))
        raise BadInput(f"--defense and {flag} make two cells; leave one out, or use `matrix`")
    return EXTERNAL
