"""The options of `rewritelab run`; run_program.py does the work."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from rewritelab.cli import options
from rewritelab.cli.run_program import run_program
from rewritelab.emu.guest import Limits

_Command = Callable[..., int]

_EXAMPLES = """\b
Examples:
  rewritelab run ./busybox sha256sum notes.txt
  rewritelab run --trace --timeout 5 ./program argument
  rewritelab run --gdb 1234 ./program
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
@click.option(
    "--gdb",
    "gdb_port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Wait for gdb on this port of 127.0.0.1; 0 takes any that is free.",
)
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
    "seconds",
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
def command(assignments: tuple[str, ...], **settings: Any) -> int:
    """Run one Linux program, built for any of the three ISAs.

    Options come before PROGRAM; all that follows it belongs to the guest.
    """
    limits = {field.name: settings.pop(field.name, None) for field in fields(Limits)}
    given = {name: value for name, value in limits.items() if value is not None}
    return run_program(
        variables=options.parse_assignments(assignments),
        limits=Limits(**given),
        limit_streams="output" in given,
        **settings,
    )
