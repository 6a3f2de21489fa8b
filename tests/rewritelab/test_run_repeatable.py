"""On our engine the seed decides everything, time is virtual, and a deadlock is explained."""

import json
import time

from rewritelab.isa import host_isa
from tests.support.commands import lab
from tests.support.guests import PROGRAMS
from tests.support.toolchains import compile_guest


def run(isa, *options, arguments=()):
    program = compile_guest(PROGRAMS / "varying.c", isa)
    return lab("run", "--clear-env", "--timeout", "60", *options, program, *arguments)


def facts(result):
    assert result.returncode == 0, result.stderr
    return dict(line.split(" ", 1) for line in result.stdout.decode().splitlines())


def test_the_same_seed_gives_the_same_bytes(isa, tmp_path):
    paths = [tmp_path / "first.json", tmp_path / "second.json"]
    first, second = (facts(run(isa, "--seed", "7", "--json", path)) for path in paths)
    assert first == second and "cycles" in first
    one, other = (json.loads(path.read_text()) | {"timing": None} for path in paths)
    assert one == other
    assert facts(run(isa, "--seed", "7", "--trace")) == first


def test_other_seeds_give_other_runs(isa):
    runs = [facts(run(isa, "--seed", seed)) for seed in "123"]
    for name in ("interleaving", "getrandom", "urandom", "auxiliary"):
        assert len({each[name] for each in runs}) == 3, name


def test_sleeping_costs_no_real_time(isa):
    seen = facts(run(isa, arguments=["86400"]))
    assert 86400 <= float(seen["after"]) - float(seen["before"]) < 86401


def test_the_real_clock_keeps_step_with_the_host():
    before = time.time()
    seen = facts(run(host_isa(), "--clock", "real", arguments=["1"]))
    assert before <= float(seen["before"]) <= float(seen["after"]) - 1 <= time.time() - 1


def test_a_deadlock_says_what_each_thread_waits_for(isa):
    result = run(isa, arguments=["deadlock"])
    assert result.returncode == 124
    for word in (b"deadlock", b"futex", b"read"):
        assert word in result.stderr
