"""`rewritelab inspect`: one function before and after a defense."""

import time
from dataclasses import asdict
from pathlib import Path

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, write_json
from rewritelab.cli.terminal import show, text_width
from rewritelab.inspection.comparison import inspect
from rewritelab.inspection.text import inspection_lines
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters import parse_defense

_EXAMPLES = """\b
Examples:
  rewritelab inspect --defense shadow-stack ./program main
  rewritelab inspect --defense mardu ./stripped 0x4f20
"""


@click.command("inspect", epilog=_EXAMPLES)
@click.option("--defense", default="none", metavar="SPEC", help="See `rewritelab list`.")
@click.option("--function", "named", metavar="FUNCTION", help="The same as the argument.")
@options.json
@click.argument("program", type=Path)
@click.argument("function", required=False)
def command(
    defense: str, named: str | None, json_path: str | None, program: Path, function: str | None
) -> int:
    """Show a function before and after a defense, and explain what was added.

    FUNCTION is a name, or an address in the file; the default is main. PROGRAM is the original.
    """
    started = time.monotonic()
    if named is not None and function is not None:
        raise BadInput("both --function and FUNCTION are given; leave one out")
    options.check_json_path(json_path, [program])
    found = inspect(program, named or function or "main", parse_defense(defense))
    if json_path is not None:
        result = {"program": str(program), "defense": defense, **asdict(found)}
        write_json(json_path, "inspect", None, [result], time.monotonic() - started)
    if json_path != STDOUT:
        show(inspection_lines(found, defense, text_width()))
    return 0
