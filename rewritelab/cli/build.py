"""`rewritelab build`: compiles C for a guest."""

import sys
from pathlib import Path

import click

from rewritelab.cli.output import printable
from rewritelab.isa import find_isa
from rewritelab.isa.compiler import CompileError, compile_program
from rewritelab.isa.description import Isa
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import check_output, write_file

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
    "-O", "level", type=click.Choice([*"0123sz"]), default="2", help="Optimization (default 2)."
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
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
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
) -> None:
    """Compile C into a static PIE for any ISA.

    Without --libc a program has main, and what <freestanding.h> declares: read, write, _exit and
    a few string functions.

    Sources with no main that define rewritelab_on_call, __hook_init or sbr_init become a plugin for
    the defense syscall-hook. The last two always get musl.

    With --defense the program is rewritten too. From source, bastion also checks the variables that
    sensitive system calls take their arguments from, and reports where it cannot follow them.
    """
    paths = [Path(source) for source in sources]
    target = find_isa(isa)
    check_output(Path(output), paths)
    flags = [f"-O{level}"]
    flags += [word for folder in folders for word in ("-I", str(Path(folder).absolute()))]
    flags += [word for macro in macros for word in ("-D", macro)]
    if defense is not None and (plugin or interface is not None):
        raise BadInput("a plugin cannot have a defense of its own; leave --defense out")
    if defense is not None or variables:
        _build_with_defense(paths, target, defense or "none", Path(output), libc, flags, variables)
        return
    # A plugin has no main, so it fails as a program. Programs thus pay nothing for the choice, not
    # even the time to import the rewriters.
    if plugin or interface is not None:
        from rewritelab.rewriters.syscall_hook.building import compile_plugin

        compiled = compile_plugin(paths, target, libc=libc, flags=flags, interface=interface)
    else:
        try:
            compiled = compile_program(paths, target, libc=libc, flags=flags)
        except CompileError:
            from rewritelab.rewriters.syscall_hook.building import compile_if_plugin

            as_plugin = compile_if_plugin(paths, target, libc=libc, flags=flags)
            if as_plugin is None:
                raise
            compiled = as_plugin
    for line in compiled.warnings.splitlines():
        print(printable(line), file=sys.stderr)
    write_file(Path(output), compiled.program, executable=True)


def _build_with_defense(
    sources: list[Path],
    isa: Isa,
    defense: str,
    output: Path,
    libc: bool,
    flags: list[str],
    lists_variables: bool,
) -> None:
    from rewritelab.cli import build_text
    from rewritelab.rewriters import parse_defense
    from rewritelab.rewriters.bastion.source import build_protected, calls_with_checked_arguments

    if lists_variables and not calls_with_checked_arguments(parse_defense(defense)):
        raise BadInput("--variables needs --defense bastion, with its arguments context")
    built = build_protected(sources, isa, defense, output, libc=libc, flags=flags)
    said = built.warnings.splitlines()
    if built.coverage:
        said += build_text.gaps(built.coverage, all_of_them=lists_variables)
        said.append(f"{output}: {build_text.summary(built.coverage)}")
        for line in build_text.listing(built.coverage) if lists_variables else ():
            print(printable(line))
    for line in said:
        print(printable(line), file=sys.stderr)
