"""Programs that we did not write are equivalent after a rewrite."""

import gzip
import json
import shlex
import tomllib
from functools import lru_cache
from pathlib import Path

import pytest

from rewritelab.bench.designs import DESIGNS
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.sysroots import resolve_inside
from rewritelab.oracles.verification import verify_defense
from rewritelab.rewriters import driver
from tests.corpus.inputs import ARGUMENTS, write_inputs
from tests.emu.test_csmith import LEVELS, generate
from tests.support.debian import debian_root
from tests.support.layouts import layouts_run, threads_stopped
from tests.support.rewriting import rewriting_defenses
from tests.support.toolchains import compile_guest

SOURCES = tomllib.loads(Path(__file__).with_name("programs.toml").read_text())
PROGRAMS = {name: commands for source in SOURCES.values() for name, commands in source.items()}
ALL_COMMANDS = [(package, each) for package in PROGRAMS for each in PROGRAMS[package]]
SHADOW_FORMS = [design for design in DESIGNS if design.startswith("shadow-stack:")]
SAMPLE = ("lua5.4", "lzip", "pigz", "hexyl")
"""C, C++, threads and Rust."""
FULL = pytest.mark.full
FLOOR = 0.9
FLOORS = {"canary": 0.0}
"""It lists each function whose frame it cannot change soundly, however much that one runs."""
LEAST_WORK = 200_000
"""Executed instructions, the loader's aside. Starting and ending take a tenth of that."""
IN_THE_SAMPLE = ("shadow-stack",)
THREADED = {
    "pigz": "pigz -n -p3 -b32 -c large",
    "lbzip2": "lbzip2 -n3 -1 -c large",
    "xz-utils": "xz -1 -T3 --block-size=100000 -c large",
}
"""Each has enough work for its threads to overlap through several layouts."""
RESTLESS = ("rerandomize:period-ms=1", "rerandomize:trigger=io")

# A defense joins the full sweep by being in the registry.
each_defense = pytest.mark.parametrize(
    "defense",
    [
        pytest.param(name, marks=() if name in IN_THE_SAMPLE else FULL)
        for name in rewriting_defenses()
    ],
)
each_command = pytest.mark.parametrize(
    ("package", "command"),
    [
        pytest.param(
            package, command, id=command.split()[0], marks=() if package in SAMPLE else FULL
        )
        for package, commands in PROGRAMS.items()
        for command in commands
    ],
)


@pytest.fixture(scope="module", autouse=True)
def shared_libraries():
    """A rewrite depends on its input alone, and most of the time would go to libc's."""
    with pytest.MonkeyPatch.context() as patch:
        relocate = driver._engine.relocate
        recall = lru_cache(maxsize=12)(
            lambda data, layers, *rest: relocate(data, json.loads(layers), *rest)
        )
        patch.setattr(
            driver._engine,
            "relocate",
            lambda data, layers, *rest: recall(data, json.dumps(layers), *rest),
        )
        yield


def judged(guest, defense, stdin=b""):
    result = verify_defense(find_engine("unicorn"), guest, defense, stdin)
    assert result.verdict == "equivalent", (
        result.reason,
        result.rewritten and result.rewritten.stderr,
    )
    assert result.original.status == 0, result.original.stderr
    return result


def debian_guest(package, command, isa, folder):
    root = debian_root(isa, *(SAMPLE if package in SAMPLE else PROGRAMS))
    name, *words = shlex.split(command)
    arguments = [argument for word in words for argument in ARGUMENTS.get(word, [word])]
    program = resolve_inside(root, f"/usr/bin/{name}")
    return Guest(program, tuple(arguments), directory=folder, sysroot=root, limits=Limits(120))


def judged_from_debian(package, command, defense, isa, folder, floor=FLOOR):
    result = judged(debian_guest(package, command, isa, folder), defense, write_inputs(folder))
    assert result.compared == "syscalls", result.notes
    assert result.coverage.instructions >= LEAST_WORK
    assert result.coverage.protected_share >= floor
    return result


def test_the_corpus_is_broad():
    names = [command.split()[0] for commands in PROGRAMS.values() for command in commands]
    assert len(set(names)) >= 100
    assert len(SOURCES) >= 30


@FULL
def test_the_source_packages_are_debians():
    root = debian_root(host_isa(), *PROGRAMS)
    for source, packages in SOURCES.items():
        for package in packages:
            changes = root / "usr/share/doc" / package / "changelog.Debian.gz"
            assert gzip.decompress(changes.read_bytes()).split()[0].decode() == source


def test_the_sample_has_cxx_threads_and_rust(isa):
    root = debian_root(isa, *SAMPLE)
    lzip, pigz, hexyl = (read_elf(root / "usr/bin" / n) for n in ("lzip.lzip", "pigz", "hexyl"))
    assert "libstdc++.so.6" in lzip.needed
    assert b"pthread_create" in pigz.data and b"RUST_BACKTRACE" in hexyl.data


@each_defense
@each_command
def test_debian(package, command, defense, isa, tmp_path):
    judged_from_debian(package, command, defense, isa, tmp_path, FLOORS.get(defense, FLOOR))


@FULL
@pytest.mark.parametrize(("package", "command"), ALL_COMMANDS)
def test_debian_under_aslr(package, command, isa, tmp_path):
    """It leaves libraries as they are, so there is no floor. Not all of Debian is built as PIE."""
    guest = debian_guest(package, command, isa, tmp_path)
    if read_elf(guest.program).position_independent:
        judged_from_debian(package, command, "aslr", isa, tmp_path, floor=0)
    else:
        result = verify_defense(find_engine("unicorn"), guest, "aslr")
        assert result.verdict == "refused" and "fixed-address" in result.reason


@FULL
@pytest.mark.parametrize("package_and_command", ALL_COMMANDS, ids=lambda each: each[1].split()[0])
@pytest.mark.parametrize("isa", ISAS, ids=str)
@pytest.mark.parametrize("form", SHADOW_FORMS)
def test_debian_under_each_shadow_stack(form, isa, package_and_command, tmp_path):
    judged_from_debian(*package_and_command, form, isa, tmp_path)


@pytest.mark.parametrize("package", ["pigz", "hexyl"])
@pytest.mark.one_isa
def test_threads_and_rust_under_mardu(package, isa, tmp_path):
    judged_from_debian(package, *PROGRAMS[package], "mardu", isa, tmp_path)


@FULL
@pytest.mark.parametrize("defense", RESTLESS)
@pytest.mark.parametrize("package", THREADED)
def test_code_moves_under_threads(package, defense, isa, tmp_path):
    seen = judged_from_debian(package, THREADED[package], defense, isa, tmp_path).rewritten
    assert layouts_run(seen) >= 3
    assert threads_stopped(seen)


def csmith_program(seed, isa):
    """csmith does not promise that a program ends, so one that runs on is replaced."""
    flags = (LEVELS[seed % len(LEVELS)], "-s", "-w", "-I/usr/include/csmith")
    programs = (compile_guest(generate(n), isa, flags=flags) for n in range(seed, 10_000, 1000))
    engine, limits = find_engine("unicorn"), Limits(seconds=3)
    return next(p for p in programs if not run_guest(engine, Guest(p, limits=limits)).limit)


@each_defense
@pytest.mark.parametrize("seed", [3, *(pytest.param(n, marks=FULL) for n in range(4, 503))])
def test_csmith(seed, defense, isa):
    guest = Guest(csmith_program(seed, isa), ("1",), limits=Limits(seconds=90))
    assert judged(guest, defense).coverage.protected_share >= FLOORS.get(defense, FLOOR)
