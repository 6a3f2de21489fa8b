"""Rewrites test guests, and runs what comes out."""

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa import host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.rewriters import DEFENSES, rewrite


def rewriting_defenses():
    """Every defense in the registry that moves functions. aslr has tests of its own."""
    return [name for name, defense in DEFENSES.items() if defense.moves_functions]


def rewritten(program, defense, folder):
    output = folder / f"{program.name}.{defense.replace(':', '.')}"
    rewrite(program, defense, output)
    return output


def engines_for(isa):
    return ("unicorn", "qemu", "native") if isa == host_isa() else ("unicorn", "qemu")


def run_on(engine, program, *arguments, sysroot=None):
    sysroot = find_sysroot(read_elf(program).isa, sysroot)
    guest = Guest(
        program, arguments, directory=program.parent, sysroot=sysroot, limits=Limits(seconds=30)
    )
    return run_guest(find_engine(engine), guest)


def assert_passes(engine, program, *arguments):
    """For a self-checking guest."""
    seen = run_on(engine, program, *arguments)
    ending = (seen.status, seen.signal, seen.limit, seen.stdout)
    assert ending == (0, None, None, b"ok\n"), (engine, seen.stderr.decode(errors="replace"))


def assert_search_is_clean(engine, program, *arguments, clean=b"ok\n"):
    """For a guest that looks for pointers into gigabytes at a random address.

    Once in some thousand runs, other data falls into that range. A pointer follows the range to
    its next address, so a find counts when a second run has one too.
    """
    finds = []
    for _ in range(2):
        seen = run_on(engine, program, *arguments)
        assert seen.status == 0 or seen.stderr.startswith(b"found "), (engine, seen)
        if (seen.status, seen.stdout) == (0, clean):
            return
        finds.append((seen.stdout, seen.stderr))
    raise AssertionError(f"found, twice, on {engine}: {finds}")
