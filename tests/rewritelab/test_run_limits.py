"""A guest that never ends or takes too much is stopped on every engine, with all its processes."""

import json

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import Session, run_guest
from tests.support.commands import assert_one_line_error, lab
from tests.support.engines import each_engine_once, every_engine
from tests.support.running import behave, eventually, processes_in, running


@every_engine
def test_an_endless_loop_meets_the_time_limit(engine, isa, tmp_path):
    options = ("--engine", engine, "--timeout", "0.3", "--json", "-")
    result = lab("run", *options, behave(isa), "daemon-and-spin", cwd=tmp_path)
    assert result.returncode == 124
    assert b"time limit of 0.3 s" in result.stderr.splitlines()[-1]
    (fields,) = json.loads(result.stdout)["results"]
    assert (fields["status"], fields["signal"]) == (None, None) and "time" in fields["limit"]
    assert processes_in(tmp_path) == []


@each_engine_once
def test_waiting_for_input_meets_the_time_limit(engine):
    with running("--engine", engine, "--timeout", "0.3", behave(), "copy") as process:
        assert process.wait(30) == 124


@every_engine
def test_eating_memory_meets_the_memory_limit(engine, isa):
    result = lab("run", "--engine", engine, "--max-memory", "64M", behave(isa), "eat")
    assert_one_line_error(result, 124, "memory limit of 64 MiB", "--max-memory")


@each_engine_once
@pytest.mark.parametrize(
    ("flag", "mode"), [("--max-processes", "breed"), ("--max-open-files", "hoard")]
)
def test_counted_limits(engine, flag, mode, tmp_path):
    result = lab("run", "--engine", engine, flag, "20", behave(), mode, cwd=tmp_path)
    assert_one_line_error(result, 124, "20", flag)
    assert processes_in(tmp_path) == []


@each_engine_once
def test_the_output_limit_cuts_the_streams(engine):
    result = lab("run", "--engine", engine, "--max-output", "100K", behave(), "flood")
    assert (result.returncode, len(result.stdout)) == (124, 100 << 10)
    assert b"--max-output" in result.stderr
    result = lab("run", "--engine", engine, "--max-output", "4", behave(), "copy", stdin=b"four")
    assert (result.returncode, result.stdout) == (0, b"four")


def test_the_output_limit_counts_held_files(tmp_path):
    arguments = ("--max-output", "1M", behave(), "write", "large")
    result = lab("run", *arguments, stdin=bytes(2 << 20), cwd=tmp_path)
    assert result.returncode == 124 and b"raise it with --max-output" in result.stderr


@each_engine_once
def test_untouched_memory_is_free(engine):
    result = lab("run", "--engine", engine, "--max-memory", "256M", behave(), "reserve")
    assert (result.returncode, result.stderr) == (0, b"")


@each_engine_once
def test_a_session_counts_the_memory_of_children(engine, tmp_path):
    limits = Limits(seconds=60, memory=64 << 20)
    guest = Guest(behave(), ("eat-in-a-child",), directory=tmp_path, limits=limits)
    assert "memory limit" in run_guest(find_engine(engine), guest).limit
    assert eventually(lambda: processes_in(tmp_path) == [])


@each_engine_once
def test_a_session_limits_output(engine):
    seen = run_guest(
        find_engine(engine), Guest(behave(), ("flood",), limits=Limits(output=1 << 20))
    )
    assert "output limit of 1 MiB" in seen.limit and len(seen.stdout) < 2 << 20


@each_engine_once
def test_leaving_a_session_ends_its_guest(engine, tmp_path):
    with Session(find_engine(engine), Guest(behave(), ("spin",), directory=tmp_path)) as session:
        assert session.recvuntil(b"\n") == b"ready\n"
    assert processes_in(tmp_path) == []
