"""Rewritten programs still pass their own checks."""

import pytest

from rewritelab.isa import find_isa
from tests.emu.differences import cases_set_aside
from tests.support.rewriting import assert_passes, engines_for, rewritten
from tests.support.toolchains import compile_guest

FAR = "-DFAR=(8 << 20)"
BUILDS = {
    "O0": {"flags": ("-O0",)},
    "O2-stripped-far": {"flags": ("-O2", "-s", FAR)},
    "O3-fixed": {"flags": ("-O3", "-s", "-fno-pie")},
    "Os-bare": {"flags": ("-Os", "-s", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")},
    "musl-pie": {"libc": "musl", "link": "static-pie", "flags": ("-O2", "-s", FAR)},
}


@pytest.mark.parametrize("defense", ["relocate", "shadow-stack"])
@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.one_isa
def test_control_flow(build, defense, isa, tmp_path):
    program = compile_guest("rewriting/control_flow.c", isa, **BUILDS[build])
    output = rewritten(program, defense, tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("x86_64", ("-fcf-protection=full", "-fstack-clash-protection")),
        ("x86_64", ("-mindirect-branch=thunk", "-mfunction-return=thunk", "-fcf-protection=none")),
        ("aarch64", ("-mbranch-protection=standard", "-march=armv8.3-a")),
        ("aarch64", ("-mcmodel=large", "-fno-pie")),
        ("riscv64", ("-msave-restore",)),
        ("riscv64", ("-mexplicit-relocs", "-mcmodel=medany", "-fno-pie", "-mno-relax")),
    ],
    ids=str,
)
def test_code_generation_options(name, flags, tmp_path):
    isa = find_isa(name)
    program = compile_guest("rewriting/control_flow.c", isa, flags=("-O2", "-s", FAR, *flags))
    output = rewritten(program, "shadow-stack", tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output)


@pytest.mark.parametrize(
    ("source", "libc"),
    [
        ("signals.c", "glibc"),
        ("signals.c", "musl"),
        ("threads.c", "glibc"),
        ("threads.c", "musl"),
        ("processes.c", "glibc"),
        ("unwinding.cc", "glibc"),
        ("machine_state.c", "glibc"),
        ("faults.c", "glibc"),
    ],
)
@pytest.mark.one_isa
def test_the_emulators_guests(source, libc, isa, tmp_path):
    program = compile_guest(source, isa, libc=libc, flags=("-O2", "-funwind-tables"))
    output = rewritten(program, "shadow-stack", tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output, *(f"-{c}" for c in cases_set_aside(source, engine, isa)))
