"""`rewritelab build`: compiles C for a guest."""

import sys
from pathlib import Path

import click

from rewritelab.cli.output import printable
from rewritelab.isa import find_isa
from rewritelab.isa.compiler import compile_program
from rewritelab.isa.files import check_output, write_file

_EXAMPLES = """\b
Examples:
  rewritelab build --isa riscv64 --libc -o hello hello.c
  rewritelab build --isa aarch64 -O0 -o tiny main.c util.c
"""


@click.command("build", epilog=_EXAMPLES)
@click.option("--isa", required=True, metavar="ISA", help="x86_64, aarch64 or riscv64.")
@click.option("-o", "--output", required=True, metavar="OUT", help="The program to write.")
@click.option("--libc", is_flag=True, help="Link musl. The first use takes a minute for each ISA.")
@click.option(
    "-O", "level", type=click.Choice([*"0123sz"]), default="2", help="Optimization (default 2)."
)
@click.option("-I", "folders", multiple=True, metavar="DIR", help="Look for headers there.")
@click.option("-D", "macros", multiple=True, metavar="NAME[=VALUE]", help="Define a macro.")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
def command(
    isa: str,
    output: str,
    libc: bool,
    level: str,
    folders: tuple[str, ...],
    macros: tuple[str, ...],
    sources: tuple[str, ...],
) -> None:
    """Compile C into a static PIE for any ISA.

    Without --libc a program has main, and what <freestanding.h> declares: read, write, _exit and
    a few string functions.
    """
    paths = [Path(source) for source in sources]
    target = find_isa(isa)
    check_output(Path(output), paths)
    flags = [f"-O{level}"]
    flags += [word for folder in folders for word in ("-I", str(Path(folder).absolute()))]
    flags += [word for macro in macros for word in ("-D", macro)]
    compiled = compile_program(paths, target, libc=libc, flags=flags)
    for line in compiled.warnings.splitlines():
        print(printable(line), file=sys.stderr)
    write_file(Path(output), compiled.program, executable=True)
