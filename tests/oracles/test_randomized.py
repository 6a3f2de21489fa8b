"""Defenses that copy code at run time, and make system calls of their own, are judged fairly."""

from dataclasses import replace
from pathlib import Path

import pytest

from rewritelab.cli.verify_report import as_text
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.isa import host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.oracles.coverage import measure_coverage
from rewritelab.oracles.verification import verify_defense, verify_file
from rewritelab.rewriters import read_manifest
from rewritelab.rewriters.report import Manifest
from tests.support.layouts import layouts_run, threads_stopped
from tests.support.rewriting import rewritten
from tests.support.toolchains import compile_guest

UNICORN = find_engine("unicorn")
OFTEN = "rerandomize:period-ms=1"


def guest_for(mode, isa=None):
    source = Path(__file__).with_name("randomized.c")
    return Guest(
        compile_guest(source, isa or host_isa(), libc="musl", flags=("-O2", "-w")), (mode,)
    )


def judged(mode, defense, isa=None):
    result = verify_defense(UNICORN, guest_for(mode, isa), defense)
    assert (result.verdict, result.compared) == ("equivalent", "syscalls"), as_text(result)
    assert result.original.status == 0
    return result


def test_a_runtime_shifts_no_clock_random_bytes_or_timer_id(isa, work):
    result = judged("observe", OFTEN, isa)
    assert result.notes == ()
    assert layouts_run(result.rewritten) >= 4


def test_a_runtimes_calls_leave_the_record_to_the_program(work):
    result = judged("ask-often", OFTEN)
    assert result.notes == ()
    assert sum(call.name == "getppid" for call in result.rewritten.record.calls) == 90_000


@pytest.mark.parametrize("defense", ["fine-aslr", "rerandomize:pointers=offset", "mardu"])
def test_actions_and_masks_agree_in_their_effect(defense, isa, work):
    result = judged("signals", defense, isa)
    assert (result.notes, result.original.stdout.count(b"signal")) == ((), 3)


def test_sharing_a_layout_after_a_crash_is_set_aside(isa, work):
    result = judged("children", "mardu", isa)
    assert result.notes == ()
    assert sum(call.name == "shmat" for call in result.rewritten.record.calls) >= 3


@pytest.mark.parametrize("defense", [OFTEN, "rerandomize:trigger=io"])
def test_code_moves_under_running_threads(defense, isa, work):
    result = judged("threads", defense, isa)
    assert result.notes == ()
    assert layouts_run(result.rewritten) >= 10
    assert len(threads_stopped(result.rewritten) - {"1"}) >= 2
    assert result.coverage.protected_share > 0.99


def test_copies_count_as_the_bodies_do_in_place(isa, work):
    exact, copied = (judged("signals", each, isa).coverage for each in ("relocate", "fine-aslr"))
    assert 0.8 * exact.executed <= copied.executed <= exact.executed
    assert copied.protected_share >= 0.99 * exact.protected_share


def test_a_programs_generated_code_is_unprotected(isa, work):
    coverage = judged("generate", "mardu", isa).coverage
    assert coverage.instructions - 5000 >= coverage.protected_instructions > 0


def test_a_copy_of_a_function_with_a_reason_is_unprotected(isa, work, tmp_path):
    guest = guest_for("observe", isa)
    elf = read_elf(rewritten(guest.program, "fine-aslr", tmp_path))
    result = verify_file(UNICORN, guest, elf.path)
    hot = next(each.address for each in elf.symbols if each.name.startswith("churn"))
    functions = [
        each._replace(reason="left") if hot in (each.address, each.moved_address) else each
        for each in read_manifest(elf).functions
    ]
    coverage = measure_coverage([(elf, Manifest("x", (*functions,)))], result.rewritten.profile)
    assert coverage.protected_share < 0.05
    assert result.coverage.protected_share > 0.99


def test_a_timeout_among_many_layouts_is_no_hang(work):
    guest = replace(guest_for("endless-layouts"), limits=Limits(seconds=3))
    result = verify_defense(UNICORN, guest, "rerandomize:trigger=io")
    assert result.verdict == "untestable"
    assert result.reason.startswith("the rewritten program did not end")


@pytest.mark.full
def test_layouts_past_the_profiles_limit_are_still_counted(work):
    result = judged("long", "rerandomize:trigger=io")
    assert any(block.size == 0 for block in result.rewritten.profile)
    assert len(result.rewritten.profile) < 110_000
    assert result.coverage.protected_share > 0.99


@pytest.mark.parametrize(
    ("engine", "defense", "noted"),
    [("qemu", "mardu", True), ("qemu", "mardu:xom=off", False), ("unicorn", "mardu", False)],
)
def test_a_lack_of_execute_only_memory_is_noted(engine, defense, noted, work):
    result = verify_defense(find_engine(engine), guest_for("generate"), defense)
    assert result.verdict == "equivalent"
    assert any("lacks the capability execute-only" in note for note in result.notes) == noted
