"""`rewritelab doctor`: what this machine can test, and how to get the rest."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, printable, write_json
from rewritelab.emu.capabilities import CAPABILITIES, Checkup, examine
from rewritelab.emu.engine import ENGINES
from rewritelab.isa import ISAS
from rewritelab.isa.errors import LabError
from rewritelab.isa.sysroots import find_sysroot

_EXAMPLES = """\b
Examples:
  rewritelab doctor
  rewritelab doctor --json -

The exit code is 0 if the default engine works for every ISA, and otherwise 3.
"""


@click.command("doctor", epilog=_EXAMPLES)
@options.json
def command(json_path: str | None) -> int:
    """Show what this machine can test, and how to get the rest."""
    started = time.monotonic()
    options.check_json_path(json_path)
    sysroots = {isa.name: find_sysroot(isa) for isa in ISAS}
    checkups = examine()
    if json_path != STDOUT:
        _print_table(checkups)
        print("\nDynamic programs take their libraries from:")
        for name, folder in sysroots.items():
            remedy = f"nowhere; run: rewritelab sysroot --isa {name} DIR libc6"
            _print_row(name, [printable(str(folder or remedy))])
        _print_remedies(checkups)
    if json_path is not None:
        results = [
            asdict(checkup) | {"sysroot": (root := sysroots[checkup.isa]) and str(root)}
            for checkup in checkups
        ]
        write_json(json_path, "doctor", None, results, time.monotonic() - started)
    default = next(iter(ENGINES))
    return LabError.exit_code if any(c.obstacle for c in checkups if c.engine == default) else 0


def _print_table(checkups: Sequence[Checkup]) -> None:
    for engine, summary in ENGINES.items():
        columns = [checkup for checkup in checkups if checkup.engine == engine]
        print(f"{engine}: {summary}")
        _print_row("", [column.isa for column in columns])
        _print_row("runs", ["no" if column.obstacle else "yes" for column in columns])
        for name in CAPABILITIES if any(not column.obstacle for column in columns) else ():
            answers = (
                "-" if column.obstacle else "yes" if name in column.capabilities else "no"
                for column in columns
            )
            _print_row(name, answers)
        print()
    for name, meaning in CAPABILITIES.items():
        _print_row(name, [meaning])


def _print_row(name: str, cells: Iterable[str]) -> None:
    print(f"  {name:20}{''.join(f'{cell:10}' for cell in cells)}".rstrip())


def _print_remedies(checkups: Sequence[Checkup]) -> None:
    if obstacles := dict.fromkeys(checkup.obstacle for checkup in checkups if checkup.obstacle):
        print("\nWhat is missing:")
        for obstacle in obstacles:
            print(f"  {printable(obstacle)}")
