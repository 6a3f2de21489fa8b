"""`verify`: runs a program and its rewrite, and compares them."""

import os
import select
import stat
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from rewritelab.cli import options, reporting
from rewritelab.cli.reporting import Reports
from rewritelab.cli.terminal import leave_on_signals
from rewritelab.cli.verify_report import as_json, as_text
from rewritelab.emu.guest import Limits
from rewritelab.isa.errors import BadInput
from rewritelab.results.document import Document
from rewritelab.verify_job import VerifyJob, unescape_stdin

_EXAMPLES = """\b
Examples:
  rewritelab verify --defense shadow-stack ./busybox sha256sum notes.txt
  rewritelab verify --defense shadow-stack --stdin words.txt ./busybox sort
  rewritelab verify --rewritten ./patched --engine qemu ./program argument
  rewritelab verify --rewriter 'mytool {in} -o {out}' ./program argument
  rewritelab verify --suite suite.toml --junit results.xml
"""
_FOR_SUITES = {"isas": "--isa", "jobs": "--jobs", "shard": "--shard"}
_FOR_PROGRAMS = {
    "rewritten": "--rewritten",
    "rewriter_directory": "--rewriter-directory",
    "stdin_path": "--stdin",
    "stdin_text": "--stdin-text",
    "directory": "--directory",
}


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
@click.option(
    "--defense",
    "defenses",
    multiple=True,
    metavar="SPEC",
    help="Rewrite PROGRAM with this defense; repeatable with --suite.",
)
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
    "--rewriter-directory", callback=_folders, metavar="DIR", help="Where that command starts."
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
    metavar="S",
    help="Seconds for each run, and for a --rewriter (default 60).",
)
@click.option(
    "--max-mappings",
    type=click.IntRange(1, 1 << 32),
    metavar="N",
    help=f"On unicorn, let mmap fail past this many (default {Limits.mappings}).",
)
@click.option(
    "--suite",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Run the tests that this TOML file lists, in place of PROGRAM.",
)
@click.option(
    "--isa", "isas", multiple=True, metavar="ISA", help="Only this ISA of a suite; repeatable."
)
@options.jobs
@options.shard
@reporting.report_options
@click.argument("program", type=click.Path(readable=False), required=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    program: str | None,
    arguments: tuple[str, ...],
    suite: Path | None,
    defenses: tuple[str, ...],
    assignments: tuple[str, ...],
    rewritten_assignments: tuple[str, ...],
    reports: Reports,
    **settings: Any,
) -> int:
    """Check that a rewritten program still does the same thing.

    Compares stdout, stderr, exit status, the files written and the system calls, and measures how
    much protected code ran. Exits 0 only if every verdict is `equivalent`. Options come before
    PROGRAM.
    """
    given = {name: value for name, value in settings.items() if value not in (None, ())}
    given["env"] = options.parse_assignments(assignments)
    given["rewritten_env"] = options.parse_assignments(rewritten_assignments)
    if suite is None:
        if program is None:
            raise BadInput("Missing argument 'PROGRAM'; name one, or give --suite FILE")
        _refuse(_FOR_SUITES, given, "needs --suite FILE; leave it out for one PROGRAM")
        defense = defenses[-1] if defenses else None
        return _verify_program(program, arguments, reports, defense=defense, **given)

    from rewritelab.cli.verify_suite import verify_suite
    from rewritelab.suites.plan import Overrides

    if program is not None:
        raise BadInput(f"--suite lists the programs itself; leave {program} out")
    _refuse(_FOR_PROGRAMS, given, "is for one PROGRAM; a suite's file says that for each test")
    jobs, shard = given.pop("jobs", None), given.pop("shard", None)
    return verify_suite(suite, Overrides(defenses=defenses, **given), jobs, shard, reports)


def _refuse(flags: Mapping[str, str], given: Mapping[str, object], reason: str) -> None:
    for name, flag in flags.items():
        if name in given:
            raise BadInput(f"{flag} {reason}")


def _verify_program(
    program: str,
    arguments: tuple[str, ...],
    reports: Reports,
    stdin_path: str | None = None,
    stdin_text: str | None = None,
    **settings: Any,
) -> int:
    """`settings` are fields of VerifyJob."""
    started = time.monotonic()
    job = VerifyJob(program, arguments, **settings)
    here = job.directory or Path()
    reports.check("verify", [*job.inputs, *([here / stdin_path] if stdin_path else ())])
    job = replace(job, stdin=_stdin(stdin_path, stdin_text, here))

    leave_on_signals()
    results = job.run()
    if stdin_path is None and stdin_text is None and _input_is_waiting():
        note = "both sides read an empty stdin; to give them ours, add --stdin -"
        results = [replace(result, notes=(*result.notes, note)) for result in results]

    if reports.shows_text:
        click.echo("\n\n".join(map(as_text, results)))
    documents = [as_json(result, job) for result in results]
    document = Document("verify", job.seed, documents, time.monotonic() - started)
    review = reports.publish(document, planned=[reporting.key_of(each) for each in documents])
    return 0 if review.passed else 1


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
