"""`rewritelab course`: the teaching labs. Checking is in course_check.py."""

import shlex
import sys
import time
from pathlib import Path

import click

from rewritelab.cli import course_check, course_try, options
from rewritelab.cli.output import STDOUT, printable, write_json
from rewritelab.cli.terminal import Progress, show
from rewritelab.course.assignment import Assignment, check_id
from rewritelab.course.folder import check_room, write_folder
from rewritelab.course.labs import LABS, find_lab
from rewritelab.course.preparing import chores
from rewritelab.isa import ISAS, find_isa, host_isa

_EXAMPLES = """\b
Examples:
  rewritelab course list
  rewritelab course start 1 lab1 --isa riscv64 --student ada
  rewritelab course try lab1 look
  rewritelab course check lab1
  rewritelab course check submissions --roster class.csv --csv grades.csv
"""


@click.group("course", epilog=_EXAMPLES, invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Eight labs on code-reuse attacks and their defenses."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@command.command("list")
@options.json
def _list(json_path: str | None) -> None:
    """Show the labs."""
    started = time.monotonic()
    options.check_json_path(json_path)
    if json_path is not None:
        results = [
            {"lab": lab.number, "title": lab.title, "steps": [step.title for step in lab.steps]}
            for lab in LABS.values()
        ]
        write_json(json_path, "course list", None, results, time.monotonic() - started)
    if json_path != STDOUT:
        show(f"{lab.number}  {lab.title}" for lab in LABS.values())


@command.command("start")
@click.argument("number", metavar="N", type=int)
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--isa", metavar="ISA", help="x86_64, aarch64 or riscv64 (default: this machine's).")
@click.option("--student", default="", metavar="ID", help="Make the victim this student's own.")
def _start(number: int, folder: Path, isa: str | None, student: str) -> None:
    """Write lab N into DIR. Files that are there already are kept as they are."""
    chosen = (host_isa() or ISAS[0]) if isa is None else find_isa(isa)
    assignment = Assignment(find_lab(number), chosen, check_id(student))
    check_room(assignment, folder)
    work = chores(assignment)
    print("Building the victim and its defenses, once.", file=sys.stderr)
    with Progress(len(work), "builds") as progress:
        for chore in work:
            chore()
            progress.advance()
    is_new = not (folder / "lab.json").exists()
    written = write_folder(assignment, folder)
    if is_new:
        news = f"Lab {number} on {chosen} is in {folder}. Start with its README.md."
    else:
        news = f"{folder}: your work is kept; restored {', '.join(written) or 'nothing'}."
    show(
        map(printable, [news, f"Check it with: rewritelab course check {shlex.quote(str(folder))}"])
    )


command.add_command(course_check.command)
command.add_command(course_try.command)
