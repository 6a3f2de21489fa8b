"""`rewritelab run`: stands in for the program itself, and so imports little."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, complain, write_json
from rewritelab.cli.run_report import exit_code, remarks, result_fields
from rewritelab.emu.engine import find_engine
from rewritelab.emu.foreground import own_environment, run_in_foreground
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.program import follow_scripts
from rewritelab.emu.sysroots import find_sysroot

_Command = Callable[..., int]

_EXAMPLES = """\b
Examples:
  rewritelab run ./busybox sha256sum notes.txt
  rewritelab run --trace --timeout 5 ./program argument
  rewritelab run --writable . ./busybox gzip notes.txt
  rewritelab run --engine qemu --sysroot ./riscv ./riscv/usr/bin/lua5.4 -v

The exit code is the guest's status, or 128 + its signal; 124 if a limit was
reached; 125 if the lab could not run it.
"""


def _limit(field: str, metavar: str, meaning: str) -> Callable[[_Command], _Command]:
    """The option that sets a field of Limits."""
    kind = options.SIZE if metavar == "SIZE" else click.IntRange(1, 1 << 32)
    flag = f"--max-{field.replace('_', '-')}"
    return click.option(flag, field, type=kind, metavar=metavar, help=meaning)


@click.command("run", context_settings=options.GUEST_ARGUMENTS_FOLLOW, epilog=_EXAMPLES)
@options.engine
@options.sysroot
@options.env
@click.option("--clear-env", is_flag=True, help="Start from an empty environment, not from ours.")
@options.seed
@click.option(
    "--clock",
    type=click.Choice(["virtual", "real"]),
    default="virtual",
    help="Virtual time (default) is repeatable and sleeps for free; real time is the host's.",
)
@click.option("--trace", is_flag=True, help="Print each system call to stderr.")
@options.readable
@click.option(
    "--writable",
    type=options.FOLDER,
    multiple=True,
    metavar="DIR",
    help="Let the guest's writes in this folder reach the disk.",
)
@click.option(
    "--timeout",
    type=options.SECONDS,
    metavar="S",
    help="Stop the guest after this much wall time (default: never).",
)
@_limit("memory", "SIZE", "Stop when the guest has touched this much memory (default 2G).")
@_limit(
    "output", "SIZE", "Stop after this much output (default: 256M of files, streams unlimited)."
)
@_limit(
    "processes", "N", f"Stop past this many processes and threads (default {Limits.processes})."
)
@_limit("open_files", "N", f"Stop past this many in one process (default {Limits.open_files}).")
@_limit("mappings", "N", f"Let mmap fail past this many (default {Limits.mappings}).")
@options.json
@click.argument("program", type=click.Path(readable=False))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    engine: str,
    sysroot: Path | None,
    assignments: tuple[str, ...],
    clear_env: bool,
    seed: int,
    clock: Literal["virtual", "real"],
    trace: bool,
    readable: tuple[Path, ...],
    writable: tuple[Path, ...],
    timeout: float | None,
    json_path: str | None,
    program: str,
    arguments: tuple[str, ...],
    **limits: int | None,
) -> int:
    """Run one Linux program, built for any of the three ISAs.

    Options come before PROGRAM; all that follows it belongs to the guest.
    """
    started = time.monotonic()
    _occupy_closed_streams()
    chosen = find_engine(engine)
    environment = {} if clear_env else own_environment()
    environment |= options.parse_assignments(assignments)
    given = {field: value for field, value in limits.items() if value is not None}
    guest = Guest(
        Path(program),
        arguments,
        environment,
        name=program,
        sysroot=sysroot,
        readable=readable,
        writable=writable,
        seed=seed,
        clock=clock,
        limits=Limits(timeout, **given),
        trace=trace,
    )
    guest, elf = follow_scripts(guest)
    isa = elf.isa
    options.check_json_path(json_path, [Path(program), guest.program])
    observation = run_in_foreground(
        chosen,
        replace(guest, sysroot=find_sysroot(isa, sysroot)),
        stdout=2 if json_path == STDOUT else 1,
        limit_streams="output" in given,
    )
    for remark in remarks(program, isa, observation):
        complain(remark)
    if json_path is not None:
        result = {"program": program, "isa": isa.name, "engine": chosen.name}
        results = [result | result_fields(observation)]
        write_json(json_path, "run", seed, results, time.monotonic() - started)
    return exit_code(observation)


def _occupy_closed_streams() -> None:
    """Otherwise a descriptor of the lab's own would become the guest's stdin or stdout."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
