"""Functions are told apart without symbols or unwind records."""

import subprocess

from rewritelab.isa import find_isa
from rewritelab.rewriters import rewrite
from tests.support.toolchains import GUESTS, compile_guest

SOURCE = "rewriting/hijack.c"


def left_when_stripped(program, isa, folder):
    """The names of the functions that start in code which the shadow stack found, and left."""
    stripped = folder / "stripped"
    subprocess.run([f"{isa.triple}-strip", "-o", stripped, program], check=True)
    functions = rewrite(stripped, "shadow-stack", folder / "out").modules[0].manifest.functions
    left = [f for f in functions if f.reason and "not proven" not in f.reason]
    symbols = subprocess.check_output([f"{isa.triple}-nm", program], text=True).splitlines()
    starts = [(int(words[0], 16), words[2]) for words in map(str.split, symbols) if words[2:]]
    return {name for at, name in starts if any(0 <= at - f.address < f.size for f in left)}


def test_a_neighbor_that_nothing_calls_is_a_function_of_its_own(tmp_path):
    """One follows a call that seems to return, and a tail call is the only way to the other."""
    isa = find_isa("riscv64")
    left = left_when_stripped(compile_guest(SOURCE, isa), isa, tmp_path)
    assert "__longjmp" in left
    assert not left & {"__calloc", "__vfprintf_internal", "buffered_vfprintf"}


def test_a_function_is_protected_behind_a_thunk_that_is_left(tmp_path):
    """lld puts an empty array at `_start`, which therefore looks like data."""
    isa, program = find_isa("aarch64"), tmp_path / "program"
    flags = (
        "-fuse-ld=lld -O1 -w -static -pthread -fno-asynchronous-unwind-tables -fno-unwind-tables"
    )
    command = ["clang", f"--target={isa.triple}", *flags.split(), GUESTS / SOURCE, "-o", program]
    subprocess.run(command, check=True)
    left = left_when_stripped(program, isa, tmp_path)
    assert "_start" in left and "main" not in left
