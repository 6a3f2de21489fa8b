"""`rewritelab bench`: what each defense costs."""

import time
from dataclasses import replace
from pathlib import Path

import click
from click.core import ParameterSource

from rewritelab.bench.defenses import Cost, measure_costs, steps_of
from rewritelab.bench.defenses_text import cost_lines
from rewritelab.bench.designs import parse_designs
from rewritelab.bench.timing import machine
from rewritelab.bench.workloads import BUNDLED, Workload, bundled
from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, write_json
from rewritelab.cli.terminal import Progress, leave_on_signals, show, text_width
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import FIXED_ENVIRONMENT, Guest, Limits
from rewritelab.emu.program import prepare
from rewritelab.isa import ISAS, Isa, find_isa, host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.sysroots import find_sysroot

_FOR_PROGRAMS = ("sysroot", "stdin_path", "assignments", "readable")
_EXAMPLES = """\b
Examples:
  rewritelab bench
  rewritelab bench --isa riscv64 --defense shadow-stack --defense mardu
  rewritelab bench --rounds 9 --defense canary /usr/bin/gzip -c notes.txt
"""


@click.command("bench", context_settings=options.GUEST_ARGUMENTS_FOLLOW, epilog=_EXAMPLES)
@click.option(
    "--defense",
    "defenses",
    multiple=True,
    metavar="SPEC",
    help="Measure this instead of the canary and the shadow stacks; repeatable.",
)
@click.option("--isa", "isas", multiple=True, metavar="ISA", help="Only this ISA; repeatable.")
@click.option(
    "--rounds",
    type=click.IntRange(1, 1000),
    default=5,
    metavar="N",
    help="Native runs of each program (default 5).",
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
) -> int:
    """Measure what defenses cost, in native time and in instructions.

    Without PROGRAM, on three bundled workloads. A PROGRAM of this machine's ISA runs many times
    natively, which is no sandbox. Options come before PROGRAM. Exits with 1 if a defense is refused
    or changes what the program does.
    """
    started = time.monotonic()
    specs = parse_designs(defenses)
    chosen = list(dict.fromkeys(map(find_isa, isas)))
    limits = Limits(seconds=timeout)
    inputs = [Path(path) for path in (program, stdin_path, *arguments) if path]
    options.check_json_path(json_path, inputs)
    leave_on_signals()
    if program is None:
        _refuse_program_options()
        workloads = [bundled(name, isa, limits) for name in BUNDLED for isa in chosen or ISAS]
    else:
        environment = {**FIXED_ENVIRONMENT, **options.parse_assignments(assignments)}
        guest = Guest(Path(program), arguments, environment, name=program, sysroot=sysroot)
        stdin = b"" if stdin_path is None else options.read_stdin(stdin_path)
        workloads = [_own(replace(guest, readable=readable, limits=limits), chosen, stdin)]

    costs: list[Cost] = []
    with Progress(sum(steps_of(each, len(specs), rounds) for each in workloads), "runs") as bar:
        for workload in workloads:
            costs += measure_costs(workload, specs, rounds, bar.advance)
    if json_path is not None:
        results = [cost.as_json() for cost in costs]
        write_json(json_path, "bench", 1, results, time.monotonic() - started)
    if json_path != STDOUT:
        show(cost_lines(costs, rounds, machine(), text_width(), bundled=program is None))
    measured = any(cost.instructions or cost.native for cost in costs)
    return 0 if measured and not any(cost.failure for cost in costs) else 1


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
