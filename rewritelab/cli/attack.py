"""`rewritelab attack`: one cell of the matrix."""

import time

import click

from rewritelab.cell_text import cell_lines
from rewritelab.cells import passed, plan, run_cells
from rewritelab.cli import options, reporting
from rewritelab.cli.output import complain
from rewritelab.cli.reporting import Reports
from rewritelab.cli.terminal import show, text_width
from rewritelab.extensions import problems
from rewritelab.isa import ISAS, host_isa
from rewritelab.results.document import Document

_EXAMPLES = """\b
Examples:
  rewritelab attack stack-smash
  rewritelab attack rop --isa riscv64 --defense shadow-stack --explain
"""


@click.command("attack", epilog=_EXAMPLES)
@click.argument("name")
@click.option("--isa", metavar="ISA", help="x86_64, aarch64 or riscv64 (default: this machine's).")
@click.option("--defense", default="none", metavar="SPEC", help="The defense (default none).")
@options.engine
@options.seed
@options.trials
@click.option("--explain", is_flag=True, help="Show the attack's steps.")
@reporting.report_options
def command(
    name: str,
    isa: str | None,
    defense: str,
    engine: str,
    seed: int,
    trials: int | None,
    explain: bool,
    reports: Reports,
) -> int:
    """Run one attack against one defense, with both controls.

    Exits with 1 if the verdict is unexpected, untestable or an error.
    """
    started = time.monotonic()
    isa = (host_isa() or ISAS[0]).name if isa is None else isa
    cells = plan([isa], [name], [defense], engine=engine, seed=seed, trials=trials)
    reports.check("attack")
    [result] = run_cells(cells)
    for problem in problems():
        complain(problem)
    if reports.shows_text:
        show(cell_lines(result, text_width(), explain=explain))
    held = reports.deliver(Document("attack", seed, [result.as_json()], time.monotonic() - started))
    return 0 if held and passed([result]) else 1
