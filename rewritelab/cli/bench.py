"""`rewritelab bench`: what each defense costs, and the lab beside its peers."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import click
from click.core import ParameterSource

from rewritelab.bench.chart import chart_of
from rewritelab.bench.defenses_text import cost_lines
from rewritelab.bench.designs import every_defense, parse_designs
from rewritelab.bench.peers_text import race_lines
from rewritelab.bench.plan import PARTS, plan
from rewritelab.bench.timing import machine
from rewritelab.bench.workloads import Workload
from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, write_json
from rewritelab.cli.terminal import Progress, leave_on_signals, show, text_width
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import FIXED_ENVIRONMENT, Guest, Limits
from rewritelab.emu.program import prepare
from rewritelab.isa import ISAS, Isa, find_isa, host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import check_output, write_file
from rewritelab.isa.sysroots import find_sysroot

_FOR_PROGRAMS = ("sysroot", "stdin_path", "assignments", "readable")
_EXAMPLES = """\b
Examples:
  rewritelab bench --chart bench.svg
  rewritelab bench --part engines --part hooks
  rewritelab bench --isa riscv64 --defense shadow-stack --defense mardu
  rewritelab bench --rounds 9 --defense canary /usr/bin/gzip -c notes.txt
"""


@click.command("bench", context_settings=options.GUEST_ARGUMENTS_FOLLOW, epilog=_EXAMPLES)
@click.option(
    "--part",
    "parts",
    multiple=True,
    type=click.Choice(PARTS),
    help="Measure only this; repeatable. Default: all, or with --defense only the defenses.",
)
@click.option(
    "--defense",
    "defenses",
    multiple=True,
    metavar="SPEC",
    help="Measure this instead of every defense; repeatable.",
)
@click.option("--isa", "isas", multiple=True, metavar="ISA", help="Only this ISA; repeatable.")
@click.option(
    "--rounds",
    type=click.IntRange(1, 1000),
    default=5,
    metavar="N",
    help="Timed runs of each program (default 5).",
)
@options.sysroot
@click.option("--stdin", "stdin_path", metavar="FILE", help="What each run reads; - for our stdin.")
@options.env
@options.readable
@click.option(
    "--timeout",
    type=options.SECONDS,
    default=300,
    metavar="S",
    help="Seconds for each run (default 300).",
)
@click.option("--qiling", metavar="PYTHON", help="A Python that has Qiling (default: this one).")
@click.option("--chart", type=Path, metavar="FILE", help="Draw the times there, as SVG.")
@options.json
@click.argument("program", required=False, type=click.Path(readable=False))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    defenses: tuple[str, ...],
    isas: tuple[str, ...],
    rounds: int,
    sysroot: Path | None,
    stdin_path: str | None,
    assignments: tuple[str, ...],
    readable: tuple[Path, ...],
    timeout: float,
    json_path: str | None,
    program: str | None,
    arguments: tuple[str, ...],
    parts: tuple[str, ...] = (),
    qiling: str | None = None,
    chart: Path | None = None,
) -> int:
    """Measure what defenses cost, and the emulator, the hook and the rewriter beside their peers.

    Without PROGRAM, on bundled workloads. A PROGRAM runs many times, natively and under qemu-user,
    which are no sandboxes. Options come before PROGRAM. Exits with 1 if a defense is refused, or if
    a part of the lab changes what the program does.
    """
    started = time.monotonic()
    parts = parts or (PARTS[:1] if defenses else PARTS)
    if defenses and "defenses" not in parts:
        raise BadInput("--defense is for --part defenses; add that")
    if qiling and not shutil.which(qiling):
        raise BadInput(f"--qiling {qiling}: no such program; name the python that has Qiling")
    chosen = list(dict.fromkeys(map(find_isa, isas)))
    limits = Limits(seconds=timeout)
    inputs = [Path(path) for path in (program, stdin_path, *arguments) if path]
    options.check_json_path(json_path, inputs)
    if chart:
        check_output(chart, inputs)
        options.check_distinct({"--chart": chart, "--json": options.json_file(json_path)})
    leave_on_signals()
    specs, own = parse_designs(defenses) if defenses else every_defense(), None
    if program is None:
        _refuse_program_options()
    else:
        environment = {**FIXED_ENVIRONMENT, **options.parse_assignments(assignments)}
        guest = Guest(Path(program), arguments, environment, name=program, sysroot=sysroot)
        stdin = b"" if stdin_path is None else options.read_stdin(stdin_path)
        own = _own(replace(guest, readable=readable, limits=limits), chosen, stdin)

    work = plan(parts, specs, own, chosen or ISAS, limits, rounds, qiling)
    with Progress(work.steps, "runs") as bar:
        costs, races = work.run(bar.advance)
    if json_path is not None:
        results = [*(cost.as_json() for cost in costs), *(race.as_json() for race in races)]
        write_json(json_path, "bench", 1, results, time.monotonic() - started)
    if chart:
        write_file(chart, chart_of(costs, races, f"{rounds} interleaved rounds. {machine()}."))
    if json_path != STDOUT:
        if costs:
            show(cost_lines(costs, rounds, machine(), text_width(), bundled=program is None))
        if races:
            show([*[""] * bool(costs), *race_lines(races, rounds, machine(), text_width())])
    measured = any(c.instructions or c.native for c in costs) or any(race.times for race in races)
    failed = any(cost.failure for cost in costs) or any(race.failure for race in races)
    return 0 if measured and not failed else 1


def _refuse_program_options() -> None:
    context = click.get_current_context()
    for option in context.command.params:
        name = option.name or ""
        if name in _FOR_PROGRAMS and context.get_parameter_source(name) != ParameterSource.DEFAULT:
            raise BadInput(f"{option.opts[0]} is for a PROGRAM of your own; name one")


def _own(guest: Guest, isas: list[Isa], stdin: bytes) -> Workload:
    isa = read_elf(guest.program).isa
    if isas and isas != [isa]:
        raise BadInput(f"{guest.program}: is built for {isa} alone; leave --isa out")
    guest = replace(guest, sysroot=find_sysroot(isa, guest.sysroot))
    if isa == host_isa():
        prepare(find_engine("native"), guest)  # fails now, and not after all the counting
    return Workload(str(guest.name), isa, guest, guest, stdin)
