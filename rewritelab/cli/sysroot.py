"""`rewritelab sysroot`: real programs and libraries for any ISA, from Debian."""

import shlex
import sys
from pathlib import Path

import click

from rewritelab.cli.output import complain, printable
from rewritelab.debian import make_sysroot
from rewritelab.isa import find_isa

_EXAMPLES = """\b
Examples:
  rewritelab sysroot --isa riscv64 rv coreutils lua5.4
  rewritelab run --sysroot rv rv/usr/bin/lua5.4 -v

It installs nothing, needs no root, and checks Debian's signatures. Files that
DIR already holds are kept. Set DEBIAN_MIRROR to choose a mirror.
"""


@click.command("sysroot", epilog=_EXAMPLES)
@click.option("--isa", "name", required=True, metavar="ISA", help="The ISA of the packages.")
@click.option("--suite", metavar="NAME", help="The Debian release (default trixie).")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("packages", metavar="PACKAGE...", nargs=-1, required=True)
def command(name: str, suite: str | None, folder: Path, packages: tuple[str, ...]) -> None:
    """Unpack Debian packages, and all that they need, into a folder."""
    isa = find_isa(name)
    if sys.stderr.isatty():
        complain(f"fetching {', '.join(packages)} for {isa}")
    make_sysroot(isa, folder, packages, suite)
    print(printable(f"{folder} is ready; use it with --sysroot {shlex.quote(str(folder))}"))
