"""BASTION's source path: shadow copies of the variables that sensitive calls depend on."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.rewriters.bastion.source import build_protected
from tests.support.cache import ROOT
from tests.support.commands import assert_one_line_error, lab, natively
from tests.support.rewriting import assert_passes, engines_for, run_on
from tests.support.toolchains import GUESTS

FOLDER = GUESTS / "binding"
CORRUPTED = ("corrupted.c", "settings.c")
FULL = pytest.mark.full

USUAL = "public is 640"
# For each case of corrupted.c: what it does, what it does with the bug, the call and the variable.
CASES = {
    "scalar": (USUAL, "public is 666", "fchmodat", "mode"),
    "initial": (USUAL, "public is 666", "fchmodat", "initial_mode"),
    "field": (USUAL, "public is 666", "fchmodat", "job.mode"),
    "functions": (USUAL, "public is 666", "fchmodat", "rights in functions"),
    "files": (USUAL, "public is 666", "fchmodat", "shared"),
    "copied": (USUAL, "public is 666", "fchmodat", "second.mode in copied"),
    "path": (USUAL, "secret is 640", "fchmodat", "name in path"),
    "pointer": (USUAL, "secret is 640", "fchmodat", "chosen"),
    "vector": ("public", "secret", "execve", "word in vector"),
    "address": ("socket is bound", "secret.socket is bound", "bind", "local in address"),
}


def builds(*usual, libc=(False, True)):
    """Every ISA, level and choice of library. Only the `usual` ones run by default."""
    return pytest.mark.parametrize(
        ("isa", "level", "libc"),
        [
            pytest.param(
                isa,
                level,
                each,
                id=f"{isa}{level}{'-libc' * each}",
                marks=() if (isa == host_isa(), level, each) in usual else FULL,
            )
            for isa in ISAS
            for level in ("-O0", "-O2")
            for each in libc
        ],
    )


def protected(names, isa, folder, level="-O2", libc=False, defense="bastion"):
    """The program, and what its build covers."""
    output, flags = folder / "protected", (level, f"-I{GUESTS}", f"-I{ROOT}")
    flags += ("-mno-outline-atomics",) * (isa.name == "aarch64")  # those need a library
    sources = [FOLDER / name for name in names]
    return output, build_protected(sources, isa, defense, output, libc=libc, flags=flags).coverage


def effect(engine, program, *arguments):
    """What corrupted.c did, or the line with which it was stopped before it did anything."""
    files = [program.with_name(name) for name in ("public", "secret")]
    for file in files:
        file.touch()
        file.chmod(0o600)
    seen = run_on(engine, program, *arguments)
    sockets = list(program.parent.glob("*socket"))
    modes = {file.name: file.stat().st_mode & 0o777 for file in (*files, *sockets)}
    # The emulator keeps a guest's writes from the host.
    modes |= {Path(path).name: change.mode & 0o777 for path, change in (seen.files or {}).items()}
    done = [
        f"{name} is bound" if "socket" in name else f"{name} is {mode:o}"
        for name, mode in modes.items()
        if mode != 0o600
    ]
    for file in sockets:
        file.unlink()
    said = ", ".join(done) + seen.stdout.decode()
    if seen.status == 0:
        return said
    assert (seen.signal, said) == (signal.SIGABRT, ""), (arguments, seen.status, seen.stderr)
    return seen.stderr.decode().partition("\n")[0]


def assert_stopped(engine, program, case):
    usual, _, call, variable = CASES[case]
    assert effect(engine, program, case) == usual
    line = effect(engine, program, case, "bug")
    assert line.startswith(f"rewritelab: CHECK: bastion: arguments: {call}: "), (case, line)
    assert re.search(rf"\.c:\d+: (.* or )?{variable} was overwritten$", line), (case, line)


@builds((True, "-O2", False), (False, "-O2", False), (True, "-O0", True))
def test_corrupted_data_stops_the_call_that_it_feeds(isa, level, libc, tmp_path):
    output, coverage = protected(CORRUPTED, isa, tmp_path, level, libc)
    assert coverage.gaps == ()
    sources, plain = [FOLDER / name for name in CORRUPTED], tmp_path / "plain"
    shutil.copy(cached_program(sources, isa, libc=libc, flags=(level,)), plain)
    for case, (_, abused, _, _) in CASES.items():
        assert effect("unicorn", plain, case, "bug") == abused
        assert_stopped("unicorn", output, case)
    assert effect("unicorn", output, "neighbor", "bug") == USUAL
    for engine in engines_for(isa)[1:]:
        assert_stopped(engine, output, "field")


def test_the_other_contexts_miss_it(tmp_path):
    defense = "bastion:contexts=call-type/control-flow"
    output, coverage = protected(CORRUPTED, host_isa(), tmp_path, defense=defense)
    assert coverage is None
    assert effect("native", output, "scalar", "bug") == "public is 666"


@pytest.mark.parametrize(
    "defense",
    [
        "bastion:monitor=ptrace",
        "shadow-stack+bastion",
        pytest.param("mardu+bastion", marks=FULL),
        pytest.param("fine-aslr+bastion", marks=FULL),
    ],
)
def test_it_stops_in_its_other_forms(defense, tmp_path):
    output, _ = protected(CORRUPTED, host_isa(), tmp_path, defense=defense)
    for case in CASES:
        assert_stopped("native", output, case)


@builds((True, "-O0", False), (False, "-O2", False))
def test_roundabout_c_raises_no_alarm(isa, level, libc, tmp_path):
    output, coverage = protected(["idioms.c"], isa, tmp_path, level, libc)
    for engine in engines_for(isa):
        assert_passes(engine, output)
    watched = {variable.name for variable in coverage.variables}
    assert watched >= {"target in tagged", "both in unions_and_bits", "object.mode in callbacks"}
    assert coverage.gaps == ()


@builds((True, "-O0", True), libc=[True])
def test_the_library_threads_and_signals_raise_no_alarm(isa, level, libc, tmp_path):
    output, coverage = protected(["hosted.c"], isa, tmp_path, level, libc)
    for engine in engines_for(isa):
        assert_passes(engine, output)
    watched = {variable.name.partition(" in ")[0] for variable in coverage.variables}
    assert watched >= {"text", "request.mode", "line", "guarded_mode", "racing_mode", "attempts"}
    assert watched >= {"signaled_mode", "comparisons", "inherited", "address", "data"}
    assert any("realloc" in name for name in watched)


@builds((True, "-O2", True), libc=[True])
def test_the_habits_of_daemons_raise_no_alarm(isa, level, libc, tmp_path):
    output, coverage = protected(["daemon.c"], isa, tmp_path, level, libc)
    for engine in engines_for(isa):
        assert_passes(engine, output)
    watched = {variable.name for variable in coverage.variables}
    assert watched >= {"text in case_printing", "name in case_options", "first in case_events"}
    assert "own_mode is thread-local" in {gap.reason for gap in coverage.gaps}


def test_no_memory_of_the_program_holds_the_shadows_address(isa, tmp_path):
    output, coverage = protected(["searching.c"], isa, tmp_path)
    assert "mode" in {variable.name for variable in coverage.variables}
    for engine in engines_for(isa):
        assert_passes(engine, output)
    assert run_on("qemu", output, "plant").stdout == b"found\n"


UNCLEAR = """\
#include "calls.h"
int hidden, plain;
long number = SYSCALL_GETPID;
int main(void) {
  __asm__ volatile("nop" : : "r"(&hidden) : "memory");
  CHANGE_MODE("missing", hidden);
  CHANGE_MODE("missing", plain);
  system_call(number, 0, 0, 0);
  return write(1, "ok\\n", 3) != 3;
}
"""


def build(folder, *arguments, **options):
    common = ("--isa", host_isa(), "-I", FOLDER, "-o", "out")
    return lab("build", *common, *arguments, cwd=folder, **options)


def test_what_is_not_followed_is_reported_with_file_and_line(tmp_path):
    (tmp_path / "unclear.c").write_text(UNCLEAR)
    built = build(tmp_path, "--defense", "bastion", "--variables", "unclear.c")
    varies = "which system call this is varies, so what it points to is not checked"
    assert built.stderr.decode().splitlines() == [
        "unclear.c:6: bastion: gap: hidden is passed to assembly at unclear.c:5",
        f"unclear.c:8: bastion: gap: {varies}",
        "out: bastion: 3 sensitive calls, 2 variables with a shadow copy, 2 gaps",
    ]
    assert "unclear.c:7: variable: plain, for fchmodat" in built.stdout.decode().splitlines()
    assert natively(tmp_path / "out").stdout == b"ok\n"


def test_the_command_builds_several_files_the_same_each_time(tmp_path):
    made = []
    for seed in "12":
        own = {**os.environ, "PYTHONHASHSEED": seed, "REWRITELAB_CACHE": str(tmp_path / seed)}
        sources = [FOLDER / name for name in CORRUPTED]
        built = build(tmp_path, "--defense", "bastion", *sources, env=own)
        assert (built.returncode, built.stdout) == (0, b""), built.stderr
        made.append((tmp_path / "out").read_bytes())
    assert made[0] == made[1]
    assert_stopped("native", tmp_path / "out", "files")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--defense", "bastion", "missing.c"), "missing.c"),
        (("--defense", "bastion", "broken.c"), "broken.c:2"),
        (("--defense", "bastion", "headless.c"), "main"),
        (("--defense", "bastion", "notes.txt"), "is not C or assembly"),
        (("--defense", "bastion:calls=nothing", "headless.c"), "nothing"),
        (("--defense", "bastion", "--plugin", "headless.c"), "leave --defense out"),
        (("--variables", "headless.c"), "needs --defense bastion"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(arguments, words, tmp_path):
    (tmp_path / "broken.c").write_text("int main(void) {\n  return absent;\n}\n")
    (tmp_path / "headless.c").write_text("int helper(void) { return 0; }\n")
    (tmp_path / "notes.txt").write_text("")
    assert_one_line_error(build(tmp_path, *arguments), 2, words)
    assert not (tmp_path / "out").exists()
