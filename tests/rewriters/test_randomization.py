"""The randomizing defenses change the layout when they should, and hide what they promise to."""

import signal

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.emu.session import run_guest
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters import parse_defense, read_manifest
from tests.emu.differences import DIFFERENCES, cases_set_aside
from tests.support.rewriting import (
    assert_passes,
    assert_search_is_clean,
    engines_for,
    rewritten,
    run_on,
)
from tests.support.toolchains import compile_guest

FULL = pytest.mark.full
OFTEN = "rerandomize:period-ms=1"


def layouts(isa):
    # Its addresses are high, so that no ordinary number looks like one.
    return compile_guest("rewriting/layouts.c", isa, libc="musl", link="static-pie", flags=("-O2",))


def engines_that_hide_code(isa):
    lacking = {d.engine for d in DIFFERENCES if "execute_only" in d.cases and isa.name in d.isas}
    return [engine for engine in engines_for(isa) if engine not in lacking]


@pytest.mark.parametrize(
    ("defense", "events"),
    [
        ("fine-aslr", set()),
        ("rerandomize:trigger=io", {"io"}),
        ("rerandomize:trigger=fork", {"fork"}),
        ("rerandomize:trigger=fork,pointers=offset", {"fork"}),
        ("rerandomize:period-ms=250", {"time"}),
        ("mardu", {"crash"}),
        ("mardu:rerandomize=off", set()),
    ],
)
def test_only_its_trigger_changes_the_layout(defense, events, isa, tmp_path):
    output = rewritten(layouts(isa), defense, tmp_path)
    for engine in engines_for(isa):
        seen = set(run_on(engine, output, "triggers").stdout.decode().split())
        # On a real clock, the period can end during any other step too.
        if "time" in events and engine != "unicorn":
            seen &= {"time", "ok"}
        assert seen == {*events, "ok"}, engine


@pytest.mark.parametrize("defense", [OFTEN, "rerandomize:trigger=io", "mardu"])
def test_running_and_sleeping_threads_follow(defense, isa, tmp_path):
    output = rewritten(layouts(isa), defense, tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output, "threads_follow")
        assert_passes(engine, output, "a_wait_under_its_own_mask_is_not_cut_short")


def test_mardu_answers_crashes_and_keeps_its_secrets(isa, tmp_path):
    output = rewritten(layouts(isa), "mardu", tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output, "relatives_share_the_new_layout")
        assert_passes(engine, output, "a_crash_that_no_handler_sees")
        assert_search_is_clean(
            engine, output, "memory_holds_no_secret", "siglongjmp_without_a_signal"
        )
    for engine in engines_that_hide_code(isa):
        assert_passes(engine, output, "code_is_unreadable", "a_read_of_code_changes_the_layout")


def test_code_is_unreadable_only_with_xom(isa, tmp_path):
    hidden, plain = (rewritten(layouts(isa), d, tmp_path) for d in ("fine-aslr+xom", "fine-aslr"))
    for engine in engines_that_hide_code(isa):
        assert_passes(engine, hidden, "code_is_unreadable")
        assert b"can_read" in run_on(engine, plain, "code_is_unreadable").stderr


def test_the_entry_check_admits_a_function_that_is_described_like_a_cold_part(isa, tmp_path):
    program = compile_guest("rewriting/early_frame.c", isa, libc="musl", flags=("-O1", "-s"))
    checked = rewritten(program, "mardu", tmp_path)
    assert_passes("unicorn", checked)
    assert run_on("unicorn", checked, "cold").stderr.startswith(b"rewritelab: CHECK: mardu: ")


def test_the_entry_check_admits_only_what_a_program_may_reach(isa, tmp_path):
    program = compile_guest("rewriting/entries.c", isa, flags=("-O1", "-s", "-funwind-tables"))
    checked, unchecked = (
        rewritten(program, d, tmp_path) for d in ("mardu", "mardu:entry-check=off")
    )
    for engine in engines_for(isa):
        for way in ("function", "own-label", "live-frame"):
            assert run_on(engine, checked, way).stdout == b"arrived\n", (engine, way)
        for way in ("return-site", "foreign-label", "dead-frame"):
            assert run_on(engine, unchecked, way).stdout == b"arrived\n", (engine, way)
            seen = run_on(engine, checked, way)
            assert (seen.signal, seen.stdout) == (signal.SIGABRT, b""), (engine, way)
            assert seen.stderr.startswith(b"rewritelab: CHECK: mardu: ")


@pytest.mark.parametrize("defense", ["mardu", OFTEN, pytest.param("fine-aslr+xom", marks=FULL)])
@pytest.mark.parametrize(
    ("source", "libc"),
    [
        ("signals.c", "glibc"),
        ("threads.c", "musl"),
        ("unwinding.cc", "glibc"),
        *(
            pytest.param(source, "glibc", marks=FULL)
            for source in ("threads.c", "processes.c", "faults.c", "polling.c", "machine_state.c")
        ),
        pytest.param("signals.c", "musl", marks=FULL),
        pytest.param("rewriting/control_flow.c", "glibc", marks=FULL),
    ],
)
@pytest.mark.one_isa
def test_programs_pass_their_own_checks(source, libc, defense, isa, tmp_path):
    program = compile_guest(source, isa, libc=libc, flags=("-O2", "-funwind-tables"))
    output = rewritten(program, defense, tmp_path)
    # The timer's signal can swallow the program's own SIGSTKFLT: see docs/randomization.md.
    racing = ["signals_1_to_62", "signals_1_to_64"] * ((source, defense) == ("signals.c", OFTEN))
    for engine in engines_for(isa):
        left_out = {*cases_set_aside(source, engine, isa), *racing * (engine != "unicorn")}
        assert_passes(engine, output, *(f"-{case}" for case in sorted(left_out)))


@pytest.mark.parametrize("defense", ["mardu", "rerandomize"])
def test_machine_state_survives(defense, isa, tmp_path):
    output = rewritten(compile_guest("rewriting/conformance.c", isa), defense, tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output)


def test_the_layout_follows_the_kernels_random_bytes(isa, tmp_path):
    output = rewritten(layouts(isa), "mardu", tmp_path)
    guests = (Guest(output, ("triggers",), seed=seed, profile=True) for seed in (1, 1, 2))
    first, again, other = (run_guest(find_engine("unicorn"), guest).profile for guest in guests)
    assert first == again != other


def test_entropy_is_reported(isa, tmp_path):
    defenses = ("xom", "rerandomize:pointers=offset", "mardu")
    xom, offset, mardu = (
        read_manifest(read_elf(rewritten(layouts(isa), d, tmp_path))) for d in defenses
    )
    assert xom.entropy_bits is None
    assert 22 < offset.entropy_bits <= 25
    assert mardu.entropy_bits == 248  # the key's, since there are over 60 functions
    assert offset.readable_share is None
    assert mardu.readable_share < 1


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("mardu+shadow-stack", "does its work already"),
        ("xom+mardu", "does its work already"),
        ("fine-aslr+rerandomize", "does its work already"),
        ("rerandomize:period-ms=0", "whole number from 1"),
        ("rerandomize:period-ms=1e3", "whole number from 1"),
        ("rerandomize:trigger=io,period-ms=5", "a trigger that has none"),
    ],
)
def test_a_senseless_stack_is_refused(spec, reason):
    with pytest.raises(BadInput, match=reason):
        parse_defense(spec)
