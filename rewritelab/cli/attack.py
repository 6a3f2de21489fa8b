"""`rewritelab attack`: one cell of the matrix."""

import time

import click

from rewritelab.cell_text import cell_lines
from rewritelab.cells import passed, plan, run_cells
from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, write_json
from rewritelab.cli.terminal import show, text_width
from rewritelab.isa import ISAS, host_isa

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
@options.json
def command(
    name: str,
    isa: str | None,
    defense: str,
    engine: str,
    seed: int,
    trials: int | None,
    explain: bool,
    json_path: str | None,
) -> int:
    """Run one attack against one defense, with both controls.

    Exits with 1 if the verdict is unexpected, untestable or an error.
    """
    started = time.monotonic()
    isa = (host_isa() or ISAS[0]).name if isa is None else isa
    cells = plan([isa], [name], [defense], engine=engine, seed=seed, trials=trials)
    options.check_json_path(json_path)
    [result] = run_cells(cells)
    if json_path is not None:
        write_json(json_path, "attack", seed, [result.as_json()], time.monotonic() - started)
    if json_path != STDOUT:
        show(cell_lines(result, text_width(), explain=explain))
    return 0 if passed([result]) else 1
