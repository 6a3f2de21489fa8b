"""`rewritelab doctor`: what this machine can test, and how to get the rest."""

import time
from collections.abc import Sequence
from dataclasses import asdict

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, printable, write_json
from rewritelab.emu.checkup import Checkup, examine
from rewritelab.emu.engine import ENGINES
from rewritelab.emu.sysroots import find_sysroot
from rewritelab.isa import ISAS
from rewritelab.isa.errors import LabError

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
            print(f"  {name:8} {printable(str(folder or 'nowhere; name a folder with --sysroot'))}")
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
    print(f"{'':24}" + "".join(f"{isa.name:10}" for isa in ISAS).rstrip())
    for engine, summary in ENGINES.items():
        row = [checkup for checkup in checkups if checkup.engine == engine]
        cells = "".join(f"{'no' if checkup.obstacle else 'yes':10}" for checkup in row)
        print(f"{engine:24}{cells}{summary}")


def _print_remedies(checkups: Sequence[Checkup]) -> None:
    if obstacles := dict.fromkeys(checkup.obstacle for checkup in checkups if checkup.obstacle):
        print("\nWhat is missing:")
        for obstacle in obstacles:
            print(f"  {printable(obstacle)}")
