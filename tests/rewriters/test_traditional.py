"""The traditional shadow stack stops what the parallel one does and more, and stays hidden."""

import signal
import subprocess
from itertools import product

import pytest

from rewritelab.isa import find_isa, host_isa
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.rewriters import parse_defense
from tests.emu.differences import cases_set_aside
from tests.rewriters.test_behavior import BUILDS
from tests.rewriters.test_shadow_stack import WAYS
from tests.support.rewriting import (
    assert_passes,
    assert_search_is_clean,
    engines_for,
    rewritten,
    run_on,
)
from tests.support.toolchains import compile_guest

CHECKING = "shadow-stack:kind=traditional"
OVERWRITING = f"{CHECKING},on-return=overwrite"
FORMS = (CHECKING, OVERWRITING, f"{CHECKING},zeroing=on", f"{OVERWRITING},zeroing=on")
STACKS = "rewriting/stacks.c"
FULL = pytest.mark.full


def in_full(*values):
    return [pytest.param(value, marks=FULL) for value in values]


def built(source, isa, **build):
    return compile_guest(source, isa, **{"flags": ("-O2", "-funwind-tables"), **build})


def assert_sound(source, defense, isa, folder, **build):
    output = rewritten(built(source, isa, **build), defense, folder)
    for engine in engines_for(isa):
        assert_passes(engine, output, *(f"-{c}" for c in cases_set_aside(source, engine, isa)))


def assert_stopped(seen):
    assert (seen.signal, seen.stdout) == (signal.SIGABRT, b"")
    assert seen.stderr.startswith(b"rewritelab: CHECK: shadow-stack: ")


@pytest.mark.one_isa
@pytest.mark.parametrize("form", [CHECKING, FORMS[3], *in_full(*FORMS[1:3])])
def test_a_changed_return_address_is_stopped_or_undone(form, isa, tmp_path):
    program = compile_guest("rewriting/hijack.c", isa, flags=("-O2", "-s"))
    protected = rewritten(program, form, tmp_path)
    for engine, way in product(engines_for(isa), WAYS):
        seen = run_on(engine, protected, way)
        if "overwrite" in form:
            assert (seen.status, seen.stdout) == (0, b""), (engine, way)
        else:
            assert_stopped(seen)


@pytest.mark.parametrize("form", [CHECKING, *in_full(*FORMS[1:])])
def test_no_function_returns_from_another_frame(form, isa, tmp_path):
    program = built("rewriting/pivots.c", isa)
    parallel, protected = (rewritten(program, each, tmp_path) for each in ("shadow-stack", form))
    for way in product(("outer", "expired"), ("same", "other")):
        assert run_on("qemu", parallel, *way).stdout == b"hijacked\n", way
        for engine in engines_for(isa):
            assert_stopped(run_on(engine, protected, *way))


def test_no_pointer_leads_to_it(isa, tmp_path):
    program = built(STACKS, isa)
    parallel, hidden = (rewritten(program, each, tmp_path) for each in ("shadow-stack", CHECKING))
    with pytest.raises(AssertionError, match=r"found, twice.*b'[1-9]"):
        assert_search_is_clean("qemu", parallel, "search", clean=b"0\n")
    for engine in engines_for(isa):
        assert_search_is_clean(engine, hidden, "search", clean=b"0\n")


def test_stacks_of_all_kinds(isa, tmp_path):
    assert_sound(STACKS, CHECKING, isa, tmp_path)


def test_machine_state_survives(isa, tmp_path):
    assert_sound("rewriting/conformance.c", FORMS[3], isa, tmp_path, flags=("-O2",))


@pytest.mark.one_isa
@pytest.mark.parametrize("source", ["unwinding.cc", "signals.c"])
def test_dynamic_programs(source, isa, tmp_path):
    assert_sound(source, CHECKING, isa, tmp_path, link="pie")


@pytest.mark.parametrize("form", [CHECKING, *in_full(*FORMS[1:])])
def test_signals_between_any_two_instructions(form, tmp_path):
    """Emulators deliver them only between blocks."""
    output = rewritten(built(STACKS, host_isa()), form, tmp_path)
    assert_passes("native", output, "fiercely", "signal_storm", "signal_storm_on_another_stack")
    assert_search_is_clean("native", output, "fiercely", "search", clean=b"0\n")


@pytest.mark.parametrize("form", in_full(CHECKING, FORMS[3]))
def test_signals_inside_the_stubs(form, isa, tmp_path):
    output = rewritten(built(STACKS, isa), form, tmp_path)
    command = [f"qemu-{isa.name}", "-singlestep", output, "often"]
    for case, answer in (("signal_storm", b"ok\n"), ("search", b"0\n")):
        seen = subprocess.run([*command, case], capture_output=True, timeout=120, check=False)
        assert (seen.stdout, seen.stderr) == (answer, b"")


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_threads_leave_no_memory_behind(libc, tmp_path):
    output = rewritten(built(STACKS, host_isa(), libc=libc), CHECKING, tmp_path)
    assert_passes("native", output, "memory")


@FULL
@pytest.mark.parametrize("form", [CHECKING, FORMS[3]])
@pytest.mark.parametrize(
    ("source", "build"),
    [
        *(("rewriting/control_flow.c", build) for build in BUILDS.values()),
        *product((STACKS, "signals.c", "threads.c"), ({}, {"libc": "musl"}, {"link": "pie"})),
        *product(("processes.c", "unwinding.cc", "machine_state.c", "faults.c"), [{}]),
        (STACKS, {"flags": ("-Os", "-s", "-fno-asynchronous-unwind-tables")}),
    ],
    ids=str,
)
def test_sound_programs(source, build, form, isa, tmp_path):
    assert_sound(source, form, isa, tmp_path, **build)


@FULL
@pytest.mark.parametrize("form", [CHECKING, OVERWRITING])
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("x86_64", ("-mindirect-branch=thunk", "-mfunction-return=thunk", "-fcf-protection=none")),
        ("aarch64", ("-mbranch-protection=standard", "-march=armv8.3-a")),
        ("aarch64", ("-mbranch-protection=pac-ret+b-key", "-march=armv8.3-a")),
        ("riscv64", ("-msave-restore",)),
    ],
    ids=str,
)
def test_code_generation_options(name, flags, form, tmp_path):
    flags = ("-O2", "-s", *flags)
    assert_sound("rewriting/control_flow.c", form, find_isa(name), tmp_path, flags=flags)


@FULL
@pytest.mark.parametrize("other", ["xom", "aslr"])
def test_with_other_defenses(other, isa, tmp_path):
    assert_sound(STACKS, f"{CHECKING}+{other}", isa, tmp_path, link="pie")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (f"{CHECKING},offset=fixed", "leave offset out"),
        (f"{CHECKING}+fine-aslr", "stacks fine-aslr"),
        (f"rerandomize+{CHECKING}", "stacks rerandomize"),
        (f"{CHECKING}+syscall-hook", "stacks syscall-hook"),
        (f"{CHECKING}+bastion", "stacks bastion"),
    ],
)
def test_bad_input(spec, cause):
    with pytest.raises(BadInput, match=cause):
        parse_defense(spec)


def test_musls_loader_is_refused(tmp_path):
    program = tmp_path / "empty.c"
    program.write_text("int main(void) { return 0; }")
    with pytest.raises(Refusal, match="traditional shadow stack would miss"):
        rewritten(compile_guest(program, host_isa(), libc="musl", link="pie"), CHECKING, tmp_path)


def test_only_stubs_need_execute_only_memory(isa):
    needs = set() if isa.name == "x86_64" else {"execute-only"}
    assert parse_defense(CHECKING).needs_on(isa) == needs
    assert parse_defense("shadow-stack").needs_on(isa) == set()
