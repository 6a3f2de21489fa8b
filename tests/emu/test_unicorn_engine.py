"""What the oracles and the attacks rely on in our own engine."""

import pytest

from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.emu.unicorn_engine import ENGINE
from rewritelab.isa import ISAS
from tests.support.guests import PROGRAMS
from tests.support.toolchains import compile_guest

pytestmark = pytest.mark.parametrize("isa", ISAS, ids=str)


def run(source, isa, directory, *arguments, **options):
    program = compile_guest(PROGRAMS / source, isa)
    guest = Guest(program, arguments, directory=directory, limits=Limits(seconds=120), **options)
    seen = run_guest(ENGINE, guest)
    assert (seen.status, seen.signal, seen.limit) == (0, None, None)
    return seen


def test_random_bytes_as_code_harm_only_their_process(isa, tmp_path):
    assert run("wild.c", isa, tmp_path, "code", "2000").stdout == b"ok\n"


def test_code_runs_right_after_the_translations_overflow(isa, tmp_path):
    assert run("wild.c", isa, tmp_path, "much", "6000").stdout == b"ok\n"


def test_the_profile_counts_the_same_code_alike_in_a_file_and_in_memory(isa, tmp_path):
    profile = run("wild.c", isa, tmp_path, "much", "37", profile=True).profile
    copied = [block for block in profile if not block.module and block.executions == 37]
    assert sum(block.instructions for block in copied) >= 400
    assert {block.executions for block in profile if not block.module} == {37}
    in_file = [block for block in profile if block.module.endswith("/wild")]
    repeated = sum(block.instructions for block in in_file if block.executions == 37)
    assert repeated > sum(block.instructions for block in copied)


def test_added_work_and_random_requests_shift_nothing(isa, tmp_path):
    plain = run("steady.c", isa, tmp_path).stdout
    assert run("steady.c", isa, tmp_path, "more").stdout == plain
    assert run("steady.c", isa, tmp_path, seed=2).stdout != plain
