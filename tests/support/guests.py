"""Runs a self-checking guest."""

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from tests.support.cache import ROOT
from tests.support.debian import debian_root

PROGRAMS = ROOT / "tests/emu/programs"
"""Guests that need more than to be started."""


def current_debian(isa):
    """One sysroot for many tests: glibc 2.41, a shell, and a Rust and a Go program."""
    return debian_root(isa, "libstdc++6", "dash", "ripgrep", "shfmt")


def assert_passes(program, engine, directory, arguments=(), **options):
    guest = Guest(program, arguments, directory=directory, limits=Limits(seconds=60), **options)
    seen = run_guest(find_engine(engine), guest)
    ending = (seen.status, seen.signal, seen.limit, seen.stdout)
    said = seen.stderr.decode(errors="replace")
    assert ending == (0, None, None, b"ok\n"), f"{ending}: {said}"
