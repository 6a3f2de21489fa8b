"""A program that changes its own return address is stopped, with nothing of the lab around it."""

import signal

import pytest

from rewritelab.isa import find_isa
from tests.emu.differences import cases_set_aside
from tests.support.rewriting import assert_passes, engines_for, rewritten, run_on
from tests.support.toolchains import compile_guest

WAYS = (
    "return",
    "large-frame",
    "probed-frame",
    "realigned-frame",
    "tail-call",
    "indirect-tail-call",
    "handler",
    "thread",
)
PARALLEL_FORMS = (
    "shadow-stack:offset=fixed",
    "shadow-stack:zeroing=on",
    "shadow-stack:on-return=overwrite",
    "shadow-stack:offset=fixed,on-return=overwrite,zeroing=on",
)


@pytest.mark.parametrize(
    "build",
    [
        {"flags": ("-O0",)},
        {"flags": ("-O2", "-s", "-fstack-clash-protection")},
        {"libc": "musl", "link": "static-pie"},
    ],
    ids=["O0", "O2-stripped", "musl-pie"],
)
@pytest.mark.one_isa
def test_only_the_shadow_stack_stops_it(build, isa, tmp_path):
    program = compile_guest("rewriting/hijack.c", isa, **build)
    placebo = rewritten(program, "relocate", tmp_path)
    protected = rewritten(program, "shadow-stack", tmp_path)
    for engine in engines_for(isa):
        assert run_on(engine, protected).status == 0
        for way in WAYS:
            assert run_on(engine, placebo, way).stdout == b"hijacked\n", (engine, way)
            seen = run_on(engine, protected, way)
            assert (seen.signal, seen.stdout) == (signal.SIGABRT, b""), (engine, way)
            assert seen.stderr.startswith(b"rewritelab: CHECK: shadow-stack: ")


@pytest.mark.one_isa
@pytest.mark.parametrize("form", PARALLEL_FORMS)
def test_each_form_stops_it_or_undoes_it(form, isa, tmp_path):
    program = compile_guest("rewriting/hijack.c", isa, flags=("-O2", "-s"))
    protected = rewritten(program, form, tmp_path)
    ending = (0, None) if "overwrite" in form else (None, signal.SIGABRT)
    for engine in engines_for(isa):
        for way in WAYS:
            seen = run_on(engine, protected, way)
            assert (seen.status, seen.signal, seen.stdout) == (*ending, b""), (engine, way)


@pytest.mark.one_isa
@pytest.mark.parametrize("form", PARALLEL_FORMS)
@pytest.mark.parametrize(
    "source",
    [
        "rewriting/control_flow.c",
        "unwinding.cc",
        *(
            pytest.param(source, marks=pytest.mark.full)
            for source in ("signals.c", "threads.c", "processes.c", "machine_state.c", "faults.c")
        ),
    ],
)
def test_each_form_lets_sound_programs_be(source, form, isa, tmp_path):
    program = compile_guest(source, isa, flags=("-O2", "-funwind-tables"))
    output = rewritten(program, form, tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output, *(f"-{c}" for c in cases_set_aside(source, engine, isa)))


@pytest.mark.parametrize("key", ["pac-ret", "pac-ret+b-key"])
def test_an_address_that_is_put_back_is_signed_again(key, tmp_path):
    flags = ("-O2", f"-mbranch-protection={key}", "-march=armv8.3-a")
    program = compile_guest("rewriting/control_flow.c", find_isa("aarch64"), flags=flags)
    assert_passes("qemu", rewritten(program, "shadow-stack:on-return=overwrite", tmp_path))
