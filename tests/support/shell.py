"""Runs lines of shell under the emulator, with Debian's static busybox."""

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa import host_isa
from tests.support.debian import busybox


def shell_guest(script, directory, isa=None, **options):
    options.setdefault("limits", Limits(seconds=60))
    return Guest(busybox(isa or host_isa()), ("sh", "-c", script), directory=directory, **options)


def shell(script, directory, stdin=b"", **options):
    return run_guest(find_engine("unicorn"), shell_guest(script, directory, **options), stdin)


def lines_of(seen):
    return seen.stdout.decode().splitlines()
