"""`rewritelab course try`: runs one function of a solution, and shows all that happened."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import click

from rewritelab.cell import Cell, CellResult
from rewritelab.cli import options
from rewritelab.cli.output import printable
from rewritelab.cli.reporting import Reports
from rewritelab.cli.run_gdb import awaiting_gdb
from rewritelab.cli.terminal import leave_on_signals, show, text_width
from rewritelab.course.folder import STUDENTS_FILES
from rewritelab.course.grading import RUN_SECONDS, open_folder
from rewritelab.course.marking import explanation
from rewritelab.course.model import Exploit
from rewritelab.course.text import stack_lines
from rewritelab.emu.engine import Launch
from rewritelab.emu.guest import Guest
from rewritelab.emu.unicorn_engine import UnicornEngine
from rewritelab.isa import Isa
from rewritelab.isa.errors import BadInput
from rewritelab.results.document import Document
from rewritelab.rewriters import parse_defense
from rewritelab.tables import wrap


class _Debugged(UnicornEngine):
    """Waits for gdb in the run that is attacked, which alone has its picture taken."""

    def __init__(self, port: int) -> None:
        self._port = port

    @contextmanager
    def launch(self, guest: Guest, isa: Isa, descriptors: tuple[int, ...]) -> Iterator[Launch]:
        waiting = awaiting_gdb(self, guest, self._port) if guest.snapshots else nullcontext(guest)
        with waiting as debugged, super().launch(debugged, isa, descriptors) as launch:
            yield launch


@click.command("try")
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@click.argument("function")
@click.option("--defense", metavar="SPEC", help="Default: that of the function's step, or none.")
@options.seed
@click.option("--gdb", "port", type=click.IntRange(0, 65535), metavar="PORT", help="Wait for gdb.")
@click.option("--html", type=Path, metavar="FILE", help="Draw the run on a web page.")
def command(
    folder: Path, function: str, defense: str | None, seed: int, port: int | None, html: Path | None
) -> int:
    """Run one function of solution.py against any defense, and show what it printed.

    Exits with 1 only if the code itself is at fault.
    """
    started = time.monotonic()
    leave_on_signals()
    bench = open_folder(folder, None, RUN_SECONDS if port is None else None)
    lab = bench.assignment.lab
    if lab.code_file != "solution.py":
        raise BadInput(f"lab {lab.number} has no solution.py; its handout says how to try a plugin")
    own = (t.defense for t in lab.tasks if isinstance(t, Exploit) and t.function == function)
    spec = parse_defense(next(own, "none") if defense is None else defense)
    reports = Reports(html=html)
    reports.check("attack", [folder / name for name in STUDENTS_FILES])
    if port is not None:
        bench = replace(bench, engine=_Debugged(port))
    attempt = bench.attempt(function, str(spec), seed)
    summary = f"{function} under {spec}: {explanation(attempt)}"
    printed = map(printable, attempt.run.printed.expandtabs().splitlines())
    show([*printed, *stack_lines(attempt.outcome.pictures), "", *wrap(summary, text_width())])

    cell = Cell(bench.assignment.isa, attempt.attack, spec, "unicorn", seed, 1)
    words = ["rewritelab", "course", "try", str(folder), function, "--defense", str(spec)]
    result = CellResult(cell, attempt.outcome, None).as_json()
    result |= {"replay": shlex.join([*words, "--seed", str(seed)]), "controls": {}}
    reports.publish(Document("attack", seed, [result], time.monotonic() - started))
    return 1 if attempt.run.problem else 0
