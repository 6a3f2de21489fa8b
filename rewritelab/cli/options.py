"""Options that mean the same in every command."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import click

from rewritelab.cli.output import STDOUT
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import check_output
from rewritelab.isa.files import read_stdin as read_stdin  # noqa: PLC0414 - released here

GUEST_ARGUMENTS_FOLLOW = {"allow_interspersed_args": False}
"""Context settings under which all that follows PROGRAM belongs to the guest."""

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _seconds(value: object) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(str(value))) < float("inf"):
            return seconds
    raise click.BadParameter(f"{value!r} is not a number of seconds above 0")


def _size(value: object) -> int:
    match = re.fullmatch(r"(\d{1,15}) ?(?:([KMGT])(?:I?B)?)?", str(value).upper())
    size = int(match[1]) << 10 * " KMGT".index(match[2] or " ") if match else 0
    if not 0 < size <= 1 << 40:
        raise click.BadParameter(f"{value!r} is not a size from 1 byte to 1T, such as 512M or 4G")
    return size


def _shard(value: object) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", str(value))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{value!r} is not K/N with K from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


SECONDS = _seconds
SIZE = _size

engine = click.option(
    "--engine", default="unicorn", metavar="NAME", help="unicorn (default), qemu or native."
)
seed = click.option(
    "--seed",
    type=click.IntRange(0, 2**63 - 1),
    default=1,
    metavar="N",
    help="Decides all that is random in a run (default 1).",
)
trials = click.option(
    "--trials",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Runs of each attack, with different seeds (default 1, or a few where chance matters).",
)
jobs = click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    metavar="N",
    help="How many to run at once (default: enough for all cores).",
)
shard = click.option(
    "--shard",
    type=_shard,
    metavar="K/N",
    help="Run only the Kth of N parts. `rewritelab merge` joins their JSON.",
)
json = click.option(
    "--json",
    "json_path",
    metavar="FILE",
    help="Write JSON there; with -, only JSON goes to stdout.",
)
sysroot = click.option(
    "--sysroot", type=FOLDER, metavar="DIR", help="Where the guest's loader and libraries are."
)
env = click.option(
    "--env", "assignments", multiple=True, metavar="K=V", help="Set a variable for the guest."
)
readable = click.option(
    "--readable", type=FOLDER, multiple=True, metavar="DIR", help="Let the guest read this folder."
)


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    variables = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not name or not equals:
            raise BadInput(f"{assignment!r} does not set a variable; write NAME=VALUE")
        variables[name] = value
    return variables


def json_file(json_path: str | None) -> Path | None:
    """None unless --json names a file."""
    return None if json_path is None or json_path == STDOUT else Path(json_path)


def check_json_path(json_path: str | None, inputs: Iterable[Path] = ()) -> None:
    if path := json_file(json_path):
        check_output(path, inputs)


def check_distinct(outputs: Mapping[str, Path | None]) -> None:
    """Refuses a file that two of these flags name."""
    claimed: dict[str, str] = {}
    for flag, path in outputs.items():
        if path and (first := claimed.setdefault(os.path.realpath(path), flag)) != flag:
            raise BadInput(f"{path}: is named by both {first} and {flag}; choose two files")
