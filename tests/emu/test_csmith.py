"""Random C programs from csmith compute the same checksum on our engine as under qemu-user."""

import subprocess

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from tests.support.cache import cached
from tests.support.toolchains import compile_guest

LEVELS = ("-O0", "-O2", "-Os", "-O3")


def generate(seed):
    def write(folder):
        command = ["csmith", "--seed", str(seed), "--max-funcs", "6", "-o", "random.c"]
        subprocess.run(command, cwd=folder, check=True)

    return cached("csmith", seed, write) / "random.c"


@pytest.mark.parametrize(
    "seeds", [range(3, 7), pytest.param(range(7, 107), marks=pytest.mark.full)], ids=str
)
def test_checksums_agree(seeds, isa):
    compared = 0
    for seed in seeds:
        flags = (LEVELS[seed % len(LEVELS)], "-w", "-I/usr/include/csmith")
        program = compile_guest(generate(seed), isa, flags=flags)
        # With the argument 1, the program prints the sum after each variable.
        theirs = run_guest(find_engine("qemu"), Guest(program, ("1",), limits=Limits(seconds=3)))
        if theirs.limit:  # csmith does not promise that a program ends
            continue
        ours = run_guest(find_engine("unicorn"), Guest(program, ("1",), limits=Limits(seconds=90)))
        assert (ours.status, ours.stdout) == (theirs.status, theirs.stdout), f"seed {seed}"
        compared += b"checksum = " in ours.stdout
    assert compared >= 0.7 * len(seeds)
