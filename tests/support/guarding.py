"""Guests for the allowlist and BASTION, and what becomes of them."""

import signal

from rewritelab.isa.elf import read_elf
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.rewriters import rewrite
from rewritelab.rewriters.libraries import C_LIBRARY, find_libraries
from tests.support.rewriting import run_on
from tests.support.toolchains import compile_guest


def abuser(isa, *flags, link="pie"):
    return compile_guest("guarding/abuse.c", isa, link=link, flags=("-O2", *flags))


def distance(program, name):
    """Of a function from its anchor in guarding/abuse.c, as that wants it."""
    elf, anchor = read_elf(program), "anchor"
    if all(symbol.name != name for symbol in elf.symbols):
        libraries = find_libraries(elf, find_sysroot(elf.isa, None))
        elf, anchor = next(each.elf for each in libraries if each.name == C_LIBRARY), "getppid"
    addresses = {symbol.name: symbol.address for symbol in elf.symbols}
    return str(addresses[name] - addresses[anchor])


def guarded(program, defense, folder, **options):
    """The rewritten file and its policy."""
    output = folder / f"{program.name}.guarded"
    return output, rewrite(program, defense, output, **options).modules[0].policy


def outcome(engine, program, *arguments):
    """`reached`, or the line with which a check stopped the program."""
    seen = run_on(engine, program, *arguments)
    if (seen.status, seen.stdout) == (0, b"reached\n"):
        return "reached"
    line = seen.stderr.decode().partition("\n")[0]
    assert (seen.signal, seen.stdout) == (signal.SIGABRT, b""), (engine, seen.status, line)
    assert line.startswith("rewritelab: CHECK: ")
    return line.removeprefix("rewritelab: CHECK: ")
