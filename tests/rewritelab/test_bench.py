"""`bench`. No test depends on how long anything takes."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import click
import pytest

from rewritelab.bench import defenses
from rewritelab.bench.defenses import Cost, Figures, measure_costs
from rewritelab.bench.defenses_text import cost_lines
from rewritelab.bench.designs import DESIGNS, parse_designs, reported
from rewritelab.bench.timing import Spread, geometric_mean, interleave, ratio, timed
from rewritelab.bench.workloads import BUNDLED, Workload, bundled
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.emu.session import run_guest
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.isa.errors import Refusal
from rewritelab.rewriters import parse_defense
from rewritelab.rewriters.defenses import DEFENSES
from tests.support.commands import assert_one_line_error, lab

FOREIGN = next(isa for isa in ISAS if isa != host_isa())
QUICK = ("bench", "--rounds", 2, "--defense", "relocate")


def moody(isa):
    return cached_program([Path(__file__).with_name("moody.c")], isa)


def own(isa, how):
    guest = Guest(moody(isa), (how,))
    return Workload("moody", isa, guest, guest)


def test_runs_take_turns_and_ratios_stay_within_a_round():
    order = []
    interleave({name: lambda name=name: order.append(name) for name in "abc"}, 3)
    assert "".join(order) == "abccbaabc"
    assert ratio(Spread((2, 30)), Spread((1, 10))).values == (2, 3)
    assert geometric_mean([Spread((1, 2)), Spread((4, 8))]).values == pytest.approx((2, 4))


def test_a_time_is_the_childs_cpu_time():
    code = "import time\nwhile time.process_time() < 0.1: pass"
    assert timed(lambda: subprocess.check_call([sys.executable, "-c", code])).seconds > 0.09
    assert timed(lambda: sum(range(10**5))).seconds == 0


def test_the_workloads_agree_across_isas_and_depend_on_their_size():
    def output(guest):
        seen = run_guest(find_engine("unicorn"), guest)
        assert seen.status == 0
        return seen.stdout

    for name in BUNDLED:
        guests = [bundled(name, isa, Limits()).counted for isa in ISAS]
        (checksum,) = set(map(output, guests))
        assert output(replace(guests[0], arguments=("2",))) != checksum


def test_more_calls_cost_more(tmp_path):
    chosen = ["--isa", host_isa(), "--defense", "none", "--defense", "shadow-stack", "--rounds", 1]
    run = lab("bench", *chosen, "--json", tmp_path / "out.json")
    assert run.returncode == 0, run
    document = json.loads((tmp_path / "out.json").read_text())
    assert (document["format"], document["command"]) == (1, "bench")
    plain, defended = document["results"][::2], document["results"][1::2]
    assert [r["instructions"]["ratio"] for r in plain] == [1] * len(BUNDLED)
    most, some, few = (r["instructions"]["ratio"] for r in defended)
    assert most > some > few > 1
    assert all(r["size"]["ratio"] == r["memory"]["ratio"] == 1 for r in plain)
    assert all(min(r["size"]["ratio"], r["memory"]["ratio"]) > 1 for r in defended)
    assert all(len(r["native"]["defended"]) == 1 for r in defended)
    assert (plain[0]["thesis"], defended[0]["thesis"]["ratio"]) == (None, 1.0431)
    assert f"{most - 1:+.1%}" in run.stdout.decode()


@pytest.mark.full
def test_every_design_on_every_isa():
    run = lab("bench", "--rounds", 1, "--json", "-")
    assert run.returncode == 0, run
    results = [r for r in json.loads(run.stdout)["results"] if r["subject"] == "defense"]
    assert {r["defense"] for r in results} >= {*DESIGNS, *DEFENSES} - {"none", "shadow-stack"}
    assert all(r["instructions"]["ratio"] > 1 for r in results)
    assert {r["isa"] for r in results if r["native"]} == {host_isa().name}


@pytest.mark.parametrize("isa", [host_isa(), FOREIGN], ids=str)
def test_the_users_program_gets_its_input(isa):
    run = lab(*QUICK, "--stdin", "-", "--json", "-", moody(isa), "--rounds", stdin=b"7")
    (result,) = json.loads(run.stdout)["results"]
    assert (run.returncode, bool(result["native"])) == (0, isa == host_isa())
    assert "on the emulator the plain program ends with status 7" in result["notes"]


@pytest.mark.full
def test_a_dynamic_program_is_measured_with_its_libraries():
    run = lab("bench", "--defense", "shadow-stack", "--json", "-", shutil.which("seq"), "-w", 20000)
    (result,) = json.loads(run.stdout)["results"]
    assert (run.returncode, result["protected"] > 1000) == (0, True)
    assert result["instructions"]["ratio"] > 1.02


def test_a_program_that_does_something_else_has_no_figures():
    same, other = measure_costs(own(host_isa(), "code"), parse_designs(("none", "relocate")), 1)
    assert (same.failure, bool(same.native)) == (None, True)
    assert (other.instructions, other.native) == (None, None)
    assert other.failure.startswith("on the emulator its output differs")
    run = lab(*QUICK, moody(FOREIGN), "code")
    assert (run.returncode, b"its output differs" in run.stdout) == (1, True)
    assert b"%" not in run.stdout.replace(b"+N%", b"")


def test_a_program_that_ends_otherwise_has_no_figures(monkeypatch):
    def rewrite(program, defense, output, real=defenses.rewrite, **options):
        return real(bundled("sort", FOREIGN, Limits()).counted.program, defense, output, **options)

    monkeypatch.setattr(defenses, "rewrite", rewrite)
    workload = own(FOREIGN, "name")
    workload = replace(workload, counted=replace(workload.counted, arguments=("name", "more")))
    (cost,) = measure_costs(workload, parse_designs(("none",)), 1)
    assert "ends with status 2, and the plain program with status 0" in cost.failure


def test_a_difference_that_shows_only_natively():
    workload = own(host_isa(), "code")
    workload = replace(workload, counted=replace(workload.counted, arguments=("name",)))
    (cost,) = measure_costs(workload, parse_designs(("relocate",)), 2)
    assert (cost.failure.split(";")[0], cost.instructions, cost.native) == (
        "natively its output differs from the plain program's",
        None,
        None,
    )


def test_a_job_that_cannot_be_repeated(tmp_path):
    run = lab("bench", "--defense", "none", shutil.which("mkdir"), "made", cwd=tmp_path)
    assert (run.returncode, run.stdout) == (2, b"")
    assert b"status 0 at first, and later with status 1" in run.stderr


def test_a_count_of_other_work_is_dropped(tmp_path):
    (tmp_path / "here").mkdir()
    chosen = ["--defense", "none", "--json", "-", shutil.which("cat"), __file__]
    (result,) = json.loads(lab("bench", *chosen, cwd=tmp_path / "here").stdout)["results"]
    assert (result["instructions"], bool(result["native"])) == (None, True)
    assert any("--readable" in note for note in result["notes"])


def test_output_that_varies_by_itself_is_no_failure():
    (cost,) = measure_costs(own(host_isa(), "random"), parse_designs(("relocate",)), 1)
    assert (cost.failure, bool(cost.native)) == (None, True)
    assert any("varies by itself" in note for note in cost.notes)


def test_a_refusal_costs_only_its_own_row(monkeypatch):
    def rewrite(program, defense, *rest, real=defenses.rewrite, **options):
        if defense == "relocate":
            raise Refusal.of(program, "a reason")
        return real(program, defense, *rest, **options)

    monkeypatch.setattr(defenses, "rewrite", rewrite)
    costs = measure_costs(own(host_isa(), "name"), parse_designs(("relocate", "none")), 1)
    assert [cost.failure for cost in costs] == ["it cannot be rewritten: a reason", None]
    assert costs[1].native


def test_the_thesis_figures():
    figures = {text: reported(parse_defense(text)) for text in DESIGNS}
    exact = [each.percent for each in figures.values() if each.exact]
    assert (len(figures), exact) == (9, [2.54, 4.31, 3.51, 9.69, 3.67])
    assert reported(parse_defense("shadow-stack+xom")) is None


@pytest.mark.parametrize("width", [60, 80, 100])
def test_the_tables_fit_and_mark_the_thesis(width):
    counts = Figures(Spread((100,)), Spread((125,)))
    times = Figures(Spread((1, 2, 1)), Spread((1.1, 2.4, 1.5)))
    costs = [
        Cost(name, isa, spec, counts, times if isa == ISAS[0] else None, 10, 5 + 5 * bool(n))
        for name in BUNDLED
        for isa in ISAS
        for n, spec in enumerate(parse_designs(()))
    ]
    lines = [click.unstyle(line) for line in cost_lines(costs, 3, "a CPU", width, bundled=True)]
    assert max(map(len, lines)) <= width
    text, rows = " ".join(" ".join(lines).split()), len(DESIGNS) * (len(BUNDLED) + 1)
    assert (text.count("+20.0% (10 to 50)"), text.count("+25.0%")) == (rows, rows * len(ISAS))
    for words in ("+3.51%", "(+9.69%)", "paper not ours", "canary: only 5 of 10 functions"):
        assert words in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--defense", "shadowstack"], "'shadow-stack'"),
        (["--part", "hooks"], "--part defenses"),
        (["--chart", "PROGRAM", "PROGRAM"], "overwrite the input"),
        (["--qiling", "no-python"], "no such program"),
        (["--rounds", 0], "--rounds"),
        (["--env", "A=B"], "--env is for a PROGRAM"),
        (["missing"], "no such file"),
        (["--isa", host_isa(), "PROGRAM"], "leave --isa out"),
        (["--json", "PROGRAM", "PROGRAM"], "overwrite the input"),
    ],
)
def test_bad_input(arguments, words, tmp_path):
    program = shutil.copy(moody(FOREIGN), tmp_path) if "PROGRAM" in arguments else None
    given = [program if word == "PROGRAM" else word for word in arguments]
    assert_one_line_error(lab(*QUICK, *given), 2, words)


@pytest.mark.parametrize(("how", "words"), [("crash", "signal"), ("hang", "a limit")])
def test_a_plain_program_that_does_not_finish(how, words, tmp_path):
    seconds = 0.3 if how == "hang" else 60
    run = lab(*QUICK, "--timeout", seconds, "--json", tmp_path / "out", moody(FOREIGN), how)
    assert (run.returncode, run.stdout, list(tmp_path.iterdir())) == (2, b"", [])
    assert f"the plain program ends with {words}" in run.stderr.decode().splitlines()[-1]
