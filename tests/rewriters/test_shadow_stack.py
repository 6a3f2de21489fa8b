"""A program that changes its own return address is stopped, with nothing of the lab around it."""

import signal

import pytest

from tests.support.rewriting import engines_for, rewritten, run_on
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


@pytest.mark.parametrize(
    "build",
    [
        {"flags": ("-O0",)},
        {"flags": ("-O2", "-s", "-fstack-clash-protection")},
        {"libc": "musl", "link": "static-pie"},
    ],
    ids=["O0", "O2-stripped", "musl-pie"],
)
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
