"""`verify`: runs a program and its rewrite, and compares them."""

import os
import select
import signal
import stat
import sys
import time
from dataclasses import replace
from pathlib import Path

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, write_json
from rewritelab.cli.verify_report import as_json, as_text
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import FIXED_ENVIRONMENT, Guest, Limits
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.oracles.verification import Verdict, verify_defense, verify_file

_MAX_STDIN = 256 << 20

_EXAMPLES = """\b
Examples:
  rewritelab verify --defense shadow-stack ./busybox sha256sum notes.txt
  rewritelab verify --defense shadow-stack --stdin words.txt ./busybox sort
  rewritelab verify --rewritten ./patched --engine qemu ./program argument
"""


@click.command("verify", context_settings=options.GUEST_ARGUMENTS_FOLLOW, epilog=_EXAMPLES)
@click.option("--defense", metavar="SPEC", help="Rewrite PROGRAM with this defense.")
@click.option(
    "--rewritten",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Judge this rewrite of PROGRAM instead.",
)
@options.engine
@options.sysroot
@click.option(
    "--stdin", "stdin_path", metavar="FILE", help="What both sides read; - for our own stdin."
)
@options.env
@options.readable
@options.seed
@click.option(
    "--timeout",
    type=options.SECONDS,
    default=60,
    metavar="S",
    help="Seconds for each run (default 60).",
)
@options.json
@click.argument("program", type=click.Path(readable=False))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    defense: str | None,
    rewritten: Path | None,
    engine: str,
    sysroot: Path | None,
    stdin_path: str | None,
    assignments: tuple[str, ...],
    readable: tuple[Path, ...],
    seed: int,
    timeout: float,
    json_path: str | None,
    program: str,
    arguments: tuple[str, ...],
) -> int:
    """Check that a rewritten program still does the same thing.

    Compares stdout, stderr, exit status and the files written, and measures how much protected
    code ran. Exits 0 only if the verdict is `equivalent`. Options come before PROGRAM.
    """
    started = time.monotonic()
    if (defense is None) == (rewritten is None):
        raise BadInput("give exactly one of --defense SPEC and --rewritten FILE, before PROGRAM")
    chosen = find_engine(engine)
    inputs = (program, rewritten, stdin_path, *arguments)
    options.check_json_path(json_path, [Path(path) for path in inputs if path])
    guest = Guest(
        Path(program),
        arguments,
        {**FIXED_ENVIRONMENT, **options.parse_assignments(assignments)},
        name=program,
        sysroot=find_sysroot(read_elf(Path(program)).isa, sysroot),
        readable=readable,
        seed=seed,
        limits=Limits(seconds=timeout),
    )
    stdin = b"" if stdin_path is None else _read_stdin(stdin_path)

    # Leaving by an exception kills the guest and removes the temporary folder.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    if rewritten is not None:
        result = verify_file(chosen, guest, rewritten, stdin)
    else:
        result = verify_defense(chosen, guest, str(defense), stdin)
    if stdin_path is None and _input_is_waiting():
        note = "both sides read an empty stdin; to give them ours, add --stdin -"
        result = replace(result, notes=(*result.notes, note))

    if json_path is not None:
        write_json(json_path, "verify", seed, [as_json(result)], time.monotonic() - started)
    if json_path != STDOUT:
        click.echo(as_text(result))
    return 0 if result.verdict is Verdict.EQUIVALENT else 1


def _read_stdin(path: str) -> bytes:
    """Pipes are welcome, as in `--stdin <(seq 100)`."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(_MAX_STDIN + 1)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read for --stdin: {error.strerror}") from None
    if len(data) > _MAX_STDIN:
        raise BadInput(f"{path}: is larger than the limit of {_MAX_STDIN >> 20} MiB for --stdin")
    return data


def _input_is_waiting() -> bool:
    """Whether the user piped or redirected something to us, which no guest has seen."""
    try:
        status = os.fstat(0)
    except OSError:
        return False
    if stat.S_ISFIFO(status.st_mode):
        poll = select.poll()
        poll.register(0, select.POLLIN)
        return any(events & select.POLLIN for _, events in poll.poll(0))
    return stat.S_ISREG(status.st_mode) and status.st_size > 0
