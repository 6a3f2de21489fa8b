"""`matrix`, `attack` and `list`, as users run them."""

import json
import os
import re
import shlex
from dataclasses import replace
from itertools import pairwise, product

import click
import pytest

from rewritelab import cell_judge, cells
from rewritelab.attacks import ATTACKS
from rewritelab.attacks.expectations import Expectation, expectations
from rewritelab.cell_text import matrix_lines
from rewritelab.isa import ISAS, host_isa
from rewritelab.oracles.attack import Cause, Controls, Outcome, error
from rewritelab.papers import PAPERS
from rewritelab.rewriters import DEFENSES, parse_defense
from rewritelab.selection import default_attacks, select
from tests.support.commands import assert_one_line_error, lab

ROWS = ("stack-smash", "return-overwrite", "rop")
COLUMNS = {
    "none": ("succeeded", "goal", 1),
    "relocate": ("succeeded", "goal", 1),
    "shadow-stack": ("blocked", "check", 0),
}
FOREIGN = next(isa.name for isa in ISAS if isa != host_isa())
BLOCKED = Outcome("blocked", Cause("check", "a check"), 1)
WON = Outcome("succeeded", Cause("goal", ""), 1, 1)


def repeated(flag, values):
    return [word for value in values for word in (flag, value)]


def results_of(*arguments):
    run = lab(*arguments)
    assert run.returncode == 0, run
    return json.loads(run.stdout)["results"]


@pytest.mark.parametrize("engine", ["unicorn", "qemu"])
def test_the_first_matrix(engine, tmp_path):
    chosen = [*repeated("--attack", ROWS), *repeated("--defense", COLUMNS)]
    run = lab("matrix", "--engine", engine, *chosen, "--json", tmp_path / "out.json")
    assert run.returncode == 0, run.stdout.decode()
    assert f"27 cells on {engine}, seed 1: 27 as expected." in run.stdout.decode()
    assert b"\x1b" not in run.stdout + run.stderr
    assert b"27/27" in run.stderr

    document = json.loads((tmp_path / "out.json").read_text())
    assert (document["format"], document["command"], document["seed"]) == (1, "matrix", 1)
    assert [(r["isa"], r["attack"], r["defense"]) for r in document["results"]] == [
        (isa.name, attack, defense) for isa in ISAS for attack in ROWS for defense in COLUMNS
    ]
    for result in document["results"]:
        seen = (result["verdict"], result["cause"]["kind"], result["successes"])
        assert seen == COLUMNS[result["defense"]]
        assert (result["engine"], result["expected"], result["trials"]) == (engine, seen[0], 1)
        assert result["failed_step"] == ("return" if seen[0] == "blocked" else None)
        assert result["controls"] == {"undefended_attack": True, "benign_dialogue": True}


def test_a_result_replays_exactly():
    spec = "shadow-stack:kind=parallel"
    chosen = ["--isa", "arm64", "--attack", "rop", "--defense", "none", "--defense", spec]
    result = results_of("matrix", *chosen, "--seed", 7, "--trials", 2, "--json", "-")[1]
    assert (result["defense"], result["expected"], result["trials"]) == (spec, "blocked", 2)
    assert results_of(*shlex.split(result["replay"])[1:], "--json", "-") == [result]


def test_explain_shows_the_chain_that_the_check_stops():
    run = lab("attack", "rop", "--isa", "arm64", "--defense", "shadow-stack", "--explain")
    assert run.returncode == 0
    for words in ("find gadgets", "call write", "svc #0", "deliver the chain", "blocked (check)"):
        assert words in run.stdout.decode()
    assert "failed at step 5, return" in run.stdout.decode()


def test_untestable_cells_fail_only_a_run_that_has_no_others():
    chosen = ["matrix", "--engine", "native", "--attack", "stack-smash", "--defense", "none"]
    assert lab(*chosen).returncode == 0
    run = lab(*chosen, "--isa", FOREIGN)
    assert (run.returncode, b"Nothing was tested" in run.stdout) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["matrix", "--attack", "stack-smsh"], "'stack-smash'"),
        (["matrix", "--defense", "shadowstack"], "'shadow-stack'"),
        (["matrix", "--isa", "riscv"], "'riscv64'"),
        (["matrix", "--engine", "qmeu"], "'qemu'"),
        (["matrix", "--trials", "0"], "--trials"),
        (["matrix", "--jobs", "0"], "--jobs"),
        (["matrix", "--json", "/missing/out.json"], "does not exist"),
        (["attack", "ROP"], "'rop'"),
        (["attack", "rop", "--isa", ""], "unknown ISA"),
        (["attack"], "NAME"),
    ],
)
def test_bad_input(arguments, words):
    assert_one_line_error(lab(*arguments), 2, words)


def test_list():
    entries = {(e["kind"], e["name"]): e for e in results_of("list", "--json", "-")}
    assert entries["defense", "shadow-stack"]["options"]["kind"][0] == "parallel"
    assert {("isa", "riscv64"), ("engine", "qemu"), ("attack", "rop")} <= set(entries)
    text = lab("list").stdout.decode()
    assert all(f"\n  {name} " in text for _, name in entries)


def one_cell():
    return cells.plan([host_isa().name], ["stack-smash"], ["none"], engine="native")


def test_an_expectation_never_makes_the_verdict(monkeypatch):
    wrong = Expectation("blocked", "A wrong reason.", "nobody")
    monkeypatch.setattr(cells, "expectation_for", lambda attack, defense: wrong)
    results = cells.run_cells(one_cell())
    assert (results[0].outcome.verdict, cells.passed(results)) == ("succeeded", False)
    text = click.unstyle("\n".join(matrix_lines(results, 80)))
    for words in ("succeeded !", "A wrong reason.", results[0].cell.replay, "1 unexpected"):
        assert words in text


def test_a_crashing_rewriter_is_an_error(monkeypatch):
    monkeypatch.setattr(cell_judge, "cached_rewrite", lambda *arguments: os._exit(9))
    results = cells.run_cells(one_cell())
    assert (results[0].outcome.verdict, cells.passed(results)) == ("error", False)


@pytest.mark.parametrize("width", [40, 60, 80])
def test_the_table_fits_its_terminal(width):
    planned = cells.plan(attacks=ROWS, defenses=COLUMNS)
    results = [cells.CellResult(cell, BLOCKED, None) for cell in planned]
    lines = [click.unstyle(line) for line in matrix_lines(results, width)]
    assert max(map(len, lines)) <= width
    assert "\n".join(lines).count("blocked (check) ?") == 27


def test_a_failed_control_fails_its_whole_row():
    planned = cells.plan([host_isa().name], ["stack-smash"], ["none", "shadow-stack"])
    idle = replace(planned[0].attack, run=lambda attacker: attacker.connect().send(b"quit\n"))
    results = cells.run_cells([replace(cell, attack=idle) for cell in planned])
    seen = [(result.outcome.verdict, result.outcome.controls) for result in results]
    assert seen == [("error", Controls(False))] * 2


def as_expected(cell):
    """A result that is as wide as this cell's can be."""
    expectation = expectations()[cell.attack.name, cell.defense.canonical]
    if expectation.verdict == "succeeded":
        outcome = Outcome("succeeded", Cause("goal", ""), cell.trials, cell.trials)
    else:
        cause = Cause("budget" if cell.attack.budget else "fault", "")
        outcome = Outcome("blocked", cause, cell.trials, failed_step="a step")
    return cells.CellResult(cell, outcome, expectation)


def grid(results, width=100):
    return [click.unstyle(line) for line in matrix_lines(results, width)]


def families_in(lines):
    """The titles above each table."""
    titles = (above for above, line in pairwise(lines) if line.lstrip().startswith("=="))
    return [re.split(r"  +", title.strip()) for title in titles]


@pytest.mark.parametrize(
    ("width", "tables"),
    [
        (100, [["stack", "system calls"], ["code reuse", "heap"]]),
        (80, [["stack", "heap"], ["code reuse"], ["system calls"]]),
    ],
)
def test_the_default_matrix_keeps_each_family_together(width, tables):
    lines = grid([as_expected(cell) for cell in cells.plan()], width)
    assert lines[0] == ", ".join(isa.name for isa in ISAS)
    assert max(map(len, lines)) <= width
    assert families_in(lines) == tables
    assert any(line.startswith('rop failed at "a step" under canary') for line in lines)


def test_all_has_every_attack_against_every_defense_that_any_table_has():
    def canonical(pairs):
        return [(attack, parse_defense(defense).canonical) for attack, defense in pairs]

    everything = canonical(select(everything=True))
    shown = canonical([*select(), *(pair for paper in PAPERS.values() for pair in paper.pairs)])
    assert sorted(everything) == sorted(product(ATTACKS, {defense for _, defense in shown}))
    assert {defense.partition(":")[0] for _, defense in select()} >= set(DEFENSES)
    assert canonical(select(["rop"], everything=True)) == [p for p in everything if p[0] == "rop"]
    assert select(defenses=["none"]) == [(attack, "none") for attack in ATTACKS]


def test_slow_cells_are_marked_and_run_when_named():
    everything, named = cells.plan(), cells.plan(attacks=default_attacks())
    missing = [cell for cell in named if cell not in everything]
    assert {cell.attack.name for cell in missing} == {"brop"}
    marks = "\n".join(grid([as_expected(cell) for cell in everything])).count("slow")
    assert marks == len(missing) // len(ISAS) + 1  # and once in the legend
    assert "slow" not in "\n".join(grid([as_expected(cell) for cell in named]))


@pytest.mark.parametrize("width", [40, 60, 80])
def test_a_narrow_grid_loses_no_cell(width):
    lines = grid([as_expected(cell) for cell in cells.plan()], width)
    assert max(map(len, lines)) <= width
    shown = sum(line.count("GOAL") for line in lines if line.startswith("none "))
    assert shown == len(default_attacks())


def test_an_isa_that_differs_gets_a_grid_of_its_own():
    results = [as_expected(cell) for cell in cells.plan()]
    last = next(result for result in reversed(results) if result.outcome.verdict == "blocked")
    lines = grid([replace(each, outcome=WON) if each is last else each for each in results])
    assert {", ".join(isa.name for isa in ISAS[:-1]), ISAS[-1].name} <= set(lines)
    assert sum("GOAL !" in line for line in lines) == 1


def test_a_guests_text_cannot_drive_the_terminal():
    result = cells.CellResult(one_cell()[0], BLOCKED, None)
    text = "\n".join(matrix_lines([replace(result, outcome=error("\x1b]0;title\x07"))], 80))
    assert r"\x1b]0;title\x07" in text
