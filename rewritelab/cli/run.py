"""`rewritelab run`: stands in for the program itself, and so imports little."""

import os
import time
from pathlib import Path

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, complain, write_json
from rewritelab.cli.run_report import exit_code, remarks, result_fields
from rewritelab.emu.engine import find_engine
from rewritelab.emu.foreground import own_environment, run_in_foreground
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.sysroots import find_sysroot
from rewritelab.isa.elf import read_elf

_EXAMPLES = """\b
Examples:
  rewritelab run ./busybox sha256sum notes.txt
  rewritelab run --trace --timeout 5 ./program argument
  rewritelab run --writable . ./busybox gzip notes.txt
  rewritelab run --engine qemu --sysroot ./riscv ./riscv/usr/bin/lua5.4 -v

The exit code is the guest's status, or 128 + its signal; 124 if a limit was
reached; 125 if the lab could not run it.
"""


@click.command("run", context_settings=options.GUEST_ARGUMENTS_FOLLOW, epilog=_EXAMPLES)
@options.engine
@options.sysroot
@options.env
@click.option("--clear-env", is_flag=True, help="Start from an empty environment, not from ours.")
@options.seed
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
@click.option(
    "--max-memory",
    type=options.SIZE,
    default=Limits.memory,
    metavar="SIZE",
    help="Stop the guest when it has touched this much memory (default 2G).",
)
@options.json
@click.argument("program", type=click.Path(readable=False))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    engine: str,
    sysroot: Path | None,
    assignments: tuple[str, ...],
    clear_env: bool,
    seed: int,
    trace: bool,
    readable: tuple[Path, ...],
    writable: tuple[Path, ...],
    timeout: float | None,
    max_memory: int,
    json_path: str | None,
    program: str,
    arguments: tuple[str, ...],
) -> int:
    """Run one Linux program, built for any of the three ISAs.

    Options come before PROGRAM; all that follows it belongs to the guest.
    """
    started = time.monotonic()
    _occupy_closed_streams()
    chosen = find_engine(engine)
    environment = {} if clear_env else own_environment()
    environment |= options.parse_assignments(assignments)
    path = Path(program)
    isa = read_elf(path).isa
    options.check_json_path(json_path, [path])
    guest = Guest(
        path,
        arguments,
        environment,
        name=program,
        sysroot=find_sysroot(isa, sysroot),
        readable=readable,
        writable=writable,
        seed=seed,
        limits=Limits(seconds=timeout, memory=max_memory),
        trace=trace,
    )
    observation = run_in_foreground(chosen, guest, stdout=2 if json_path == STDOUT else 1)
    for remark in remarks(program, observation):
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
