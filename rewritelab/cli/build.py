"""`rewritelab build`: compiles C for a guest."""

import sys

import click

from rewritelab.api.building import LEVELS, build
from rewritelab.cli.output import printable
from rewritelab.isa.errors import BadInput

_EXAMPLES = """\b
Examples:
  rewritelab build --isa riscv64 --libc -o hello hello.c
  rewritelab build --isa aarch64 -O0 -o tiny main.c util.c
  rewritelab build --isa x86_64 -o deny deny_plugin.c
  rewritelab build --isa x86_64 --libc --defense bastion -o server main.c jobs.c
"""


@click.command("build", epilog=_EXAMPLES)
@click.option("--isa", required=True, metavar="ISA", help="x86_64, aarch64 or riscv64.")
@click.option("-o", "--output", required=True, metavar="OUT", help="The program to write.")
@click.option("--libc", is_flag=True, help="Link musl. The first use takes a minute for each ISA.")
@click.option(
    "-O", "level", type=click.Choice(LEVELS), default="2", help="Optimization (default 2)."
)
@click.option("-I", "folders", multiple=True, metavar="DIR", help="Look for headers there.")
@click.option("-D", "macros", multiple=True, metavar="NAME[=VALUE]", help="Define a macro.")
@click.option("--defense", metavar="SPEC", help="Build it in. See `rewritelab list`.")
@click.option("--variables", is_flag=True, help="With bastion, list what it covers and all gaps.")
@click.option("--plugin", is_flag=True, help="Build a plugin for syscall-hook, even with a main.")
@click.option(
    "--plugin-interface",
    "interface",
    metavar="NAME",
    help="The hook that the plugin was written for: rewritelab, zpoline, svc-hook or sabre.",
)
@click.option("--victim", metavar="NAME", help="Build this toy victim. See `rewritelab list`.")
@click.argument("sources", nargs=-1, metavar="SOURCE...")
def command(
    isa: str,
    output: str,
    libc: bool,
    level: str,
    folders: tuple[str, ...],
    macros: tuple[str, ...],
    plugin: bool,
    interface: str | None,
    sources: tuple[str, ...],
    defense: str | None = None,
    variables: bool = False,
    victim: str | None = None,
) -> None:
    """Compile C into a static PIE for any ISA.

    Without --libc a program has main, and what <freestanding.h> declares: read, write, _exit and
    a few string functions.

    Sources with no main that define rewritelab_on_call, __hook_init or sbr_init become a plugin for
    the defense syscall-hook. The last two always get musl.

    With --defense the program is rewritten too. From source, bastion also checks the variables that
    sensitive system calls take their arguments from, and reports where it cannot follow them.
    """
    if not sources and victim is None:
        raise BadInput("Missing argument 'SOURCE...'; name a C file, or a --victim")
    if variables:
        from rewritelab.rewriters import parse_defense
        from rewritelab.rewriters.bastion.source import calls_with_checked_arguments

        if not calls_with_checked_arguments(parse_defense(defense or "none")):
            raise BadInput("--variables needs --defense bastion, with its arguments context")
    built = build(
        sources,
        isa=isa,
        output=output,
        libc=libc,
        optimize=level,
        include=folders,
        define=macros,
        defense=defense,
        plugin=plugin,
        plugin_interface=interface,
        victim=victim,
    )
    said = built.warnings.splitlines()
    if built.coverage:
        from rewritelab.cli import build_text

        said += build_text.gaps(built.coverage, all_of_them=variables)
        said.append(f"{built.output}: {build_text.summary(built.coverage)}")
        for line in build_text.listing(built.coverage) if variables else ():
            print(printable(line))
    for line in said:
        print(printable(line), file=sys.stderr)
