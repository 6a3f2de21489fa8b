"""Programs that we did not write are equivalent after a rewrite."""

import shlex
import tomllib
from pathlib import Path

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa.sysroots import resolve_inside
from rewritelab.oracles.verification import verify_defense
from tests.corpus.inputs import write_inputs
from tests.emu.test_csmith import LEVELS, generate
from tests.support.debian import debian_root
from tests.support.toolchains import compile_guest

PROGRAMS = tomllib.loads(Path(__file__).with_name("programs.toml").read_text())
SAMPLE = ("lua5.4", "lzip", "pigz", "hexyl")
"""C, C++, threads and Rust."""
FULL = pytest.mark.full
FLOOR = 0.9


def protected_share(guest, defense, stdin=b""):
    result = verify_defense(find_engine("unicorn"), guest, defense, stdin)
    assert result.verdict == "equivalent", (
        result.reason,
        result.rewritten and result.rewritten.stderr,
    )
    assert result.original.status == 0, result.original.stderr
    return result.coverage.protected_share


@pytest.mark.parametrize("defense", [pytest.param("relocate", marks=FULL), "shadow-stack"])
@pytest.mark.parametrize(
    ("package", "command"),
    [
        pytest.param(
            package, command, id=command.split()[0], marks=() if package in SAMPLE else FULL
        )
        for package, commands in PROGRAMS.items()
        for command in commands
    ],
)
def test_debian(package, command, defense, isa, tmp_path):
    root = debian_root(isa, *(SAMPLE if package in SAMPLE else PROGRAMS))
    name, *arguments = shlex.split(command)
    program = resolve_inside(root, f"/usr/bin/{name}")
    guest = Guest(program, tuple(arguments), directory=tmp_path, sysroot=root, limits=Limits(120))
    share = protected_share(guest, defense, write_inputs(tmp_path))
    # docs/rewriting.md says which of the other programs fall short, and why.
    assert share >= FLOOR if package in SAMPLE else share > 0


@pytest.mark.parametrize("seed", [3, *(pytest.param(n, marks=FULL) for n in range(4, 503))])
def test_csmith(seed, isa, tmp_path):
    flags = (LEVELS[seed % len(LEVELS)], "-s", "-w", "-I/usr/include/csmith")
    program = compile_guest(generate(seed), isa, flags=flags)
    if run_guest(find_engine("unicorn"), Guest(program, limits=Limits(seconds=3))).limit:
        # csmith does not promise that a program ends, and then no verdict may be claimed.
        guest = Guest(program, limits=Limits(seconds=0.5))
        assert verify_defense(find_engine("unicorn"), guest, "relocate").verdict == "untestable"
        return
    for defense in ("relocate", "shadow-stack"):
        assert protected_share(Guest(program, ("1",), limits=Limits(seconds=90)), defense) >= FLOOR
