"""`verify`: runs a program and its rewrite, and compares them."""

import os
import select
import stat
import time
from dataclasses import replace
from pathlib import Path

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, write_json
from rewritelab.cli.terminal import leave_on_signals
from rewritelab.cli.verify_junit import as_junit
from rewritelab.cli.verify_report import as_json, as_text
from rewritelab.emu.guest import Limits
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import check_output, write_file
from rewritelab.oracles.verification import Comparison, Verdict
from rewritelab.verify_job import VerifyJob, unescape_stdin

_EXAMPLES = """\b
Examples:
  rewritelab verify --defense shadow-stack ./busybox sha256sum notes.txt
  rewritelab verify --defense shadow-stack --stdin words.txt ./busybox sort
  rewritelab verify --rewritten ./patched --engine qemu ./program argument
  rewritelab verify --rewriter 'mytool {in} -o {out}' ./program argument
"""


def _folders(
    context: click.Context, option: click.Parameter, given: str | tuple[str, ...] | None
) -> Path | tuple[Path, ...] | None:
    """Like `options.FOLDER`, but they are looked for from `--directory`."""

    def checked(name: str) -> Path:
        start = context.params.get("directory")
        options.FOLDER.convert(
            start / name if isinstance(start, Path) and name else name, option, context
        )
        return Path(name)

    if given is None:
        return None
    return checked(given) if isinstance(given, str) else tuple(map(checked, given))


@click.command("verify", context_settings=options.GUEST_ARGUMENTS_FOLLOW, epilog=_EXAMPLES)
@click.option("--defense", metavar="SPEC", help="Rewrite PROGRAM with this defense.")
@click.option(
    "--rewritten",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Judge this rewrite of PROGRAM instead.",
)
@click.option(
    "--rewriter", metavar="CMD", help="Judge what this command makes, as in 'tool {in} -o {out}'."
)
@click.option(
    "--rewritten-env",
    "rewritten_assignments",
    multiple=True,
    metavar="K=V",
    help="Set a variable for the rewritten guest alone.",
)
@click.option(
    "--engine",
    "engines",
    multiple=True,
    default=["unicorn"],
    metavar="NAME",
    help="unicorn (default), qemu or native. Repeat it to check that engines agree.",
)
@click.option(
    "--compare",
    type=click.Choice(["outputs", "syscalls"]),
    help="syscalls adds each thread's system calls; the default for --defense on unicorn.",
)
@click.option(
    "--sysroot",
    callback=_folders,
    metavar="DIR",
    help="Where the guest's loader and libraries are.",
)
@click.option(
    "--stdin", "stdin_path", metavar="FILE", help="What both sides read; - for our own stdin."
)
@click.option("--stdin-text", metavar="TEXT", help="Or this text, with \\n, \\t and \\xNN escapes.")
@click.option(
    "--directory",
    type=options.FOLDER,
    is_eager=True,
    metavar="DIR",
    help="Start there. Relative paths do too, except those of reports.",
)
@options.env
@click.option(
    "--readable",
    callback=_folders,
    multiple=True,
    metavar="DIR",
    help="Let the guest read this folder.",
)
@options.seed
@click.option(
    "--timeout",
    type=options.SECONDS,
    default=60,
    metavar="S",
    help="Seconds for each run, and for a --rewriter (default 60).",
)
@click.option(
    "--max-mappings",
    "mappings",
    type=click.IntRange(1, 1 << 32),
    default=Limits.mappings,
    metavar="N",
    help=f"On unicorn, let mmap fail past this many (default {Limits.mappings}).",
)
@options.json
@click.option("--junit", type=click.Path(path_type=Path), metavar="FILE", help="Write JUnit XML.")
@click.argument("program", type=click.Path(readable=False))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    defense: str | None,
    rewritten: Path | None,
    rewriter: str | None,
    rewritten_assignments: tuple[str, ...],
    engines: tuple[str, ...],
    compare: Comparison | None,
    sysroot: Path | None,
    stdin_path: str | None,
    stdin_text: str | None,
    directory: Path | None,
    assignments: tuple[str, ...],
    readable: tuple[Path, ...],
    seed: int,
    timeout: float,
    mappings: int,
    json_path: str | None,
    junit: Path | None,
    program: str,
    arguments: tuple[str, ...],
) -> int:
    """Check that a rewritten program still does the same thing.

    Compares stdout, stderr, exit status, the files written and the system calls, and measures how
    much protected code ran. Exits 0 only if the verdict is `equivalent`. Options come before
    PROGRAM.
    """
    started = time.monotonic()
    here = directory or Path()
    inputs = [here / path for path in (program, rewritten, stdin_path, *arguments) if path]
    options.check_json_path(json_path, inputs)
    if junit is not None:
        check_output(junit, inputs)
        if json_path not in (None, STDOUT) and junit.resolve() == Path(str(json_path)).resolve():
            raise BadInput(f"{junit}: is named by both --json and --junit; choose two files")
    job = VerifyJob(
        program,
        arguments,
        defense=defense,
        rewritten=rewritten,
        rewriter=rewriter,
        engines=tuple(dict.fromkeys(engines)),
        stdin=_stdin(stdin_path, stdin_text, here),
        env=options.parse_assignments(assignments),
        rewritten_env=options.parse_assignments(rewritten_assignments),
        sysroot=sysroot,
        readable=readable,
        compare=compare,
        seed=seed,
        timeout=timeout,
        max_mappings=mappings,
        directory=directory,
    )

    leave_on_signals()
    results = job.run()
    if stdin_path is None and stdin_text is None and _input_is_waiting():
        note = "both sides read an empty stdin; to give them ours, add --stdin -"
        results = [replace(result, notes=(*result.notes, note)) for result in results]

    seconds = time.monotonic() - started
    if junit is not None:
        write_file(junit, as_junit(results, seconds))
    if json_path is not None:
        write_json(json_path, "verify", seed, [as_json(result, job) for result in results], seconds)
    if json_path != STDOUT:
        click.echo("\n\n".join(map(as_text, results)))
    return 0 if all(result.verdict is Verdict.EQUIVALENT for result in results) else 1


def _stdin(path: str | None, text: str | None, here: Path) -> bytes | Path:
    """A pipe or a descriptor cannot be opened again by a replay, so its bytes are kept."""
    if path is None:
        return unescape_stdin(text or "")
    if text is not None:
        raise BadInput("--stdin and --stdin-text both give the input; keep one")
    if path == "-":
        return options.read_stdin(path)
    file = here / path
    if os.path.isfile(file) and not os.path.abspath(file).startswith(("/dev/", "/proc/")):
        return Path(path)
    return options.read_stdin(str(file))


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
