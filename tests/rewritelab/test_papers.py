"""`matrix --paper`. Layout and comparison are tested on made-up results."""

import json
import os
import re
from dataclasses import replace

import click
import pytest

from rewritelab import cells
from rewritelab.attacks.expectations import Expectation
from rewritelab.cli import matrix
from rewritelab.cli.group import dispatch
from rewritelab.isa import ISAS, host_isa
from rewritelab.oracles.attack import Cause, Outcome, error
from rewritelab.papers import PAPERS
from rewritelab.papers.comparison import compare
from rewritelab.papers.text import paper_lines
from tests.support.commands import assert_one_line_error, lab

DANG, MARDU, BASTION = (PAPERS[name] for name in ("dang", "mardu", "bastion"))
OUTCOMES = {
    "succeeded": Outcome("succeeded", Cause("goal", ""), 1, 1),
    "blocked": Outcome("blocked", Cause("check", ""), 1),
    "untestable": Outcome("untestable", Cause("capability", "no such memory")),
    "error": error("a control failed"),
}
FOREIGN = next(isa.name for isa in ISAS if isa != host_isa())


def made_up(cell, verdict, expected=None):
    expectation = Expectation(expected or verdict, "A link register.", "ours")
    return cells.CellResult(cell, OUTCOMES[verdict], expectation)


def everywhere(paper, verdict):
    return [made_up(cell, verdict) for cell in cells.plan_pairs((), paper.pairs)]


def as_predicted(paper):
    """For a paper whose predictions are Y and N."""
    blocked = {entry.pairs[0] for entry in paper.entries if entry.prediction == "Y"}
    return [
        made_up(c, "blocked" if (c.attack.name, str(c.defense)) in blocked else "succeeded")
        for c in cells.plan_pairs((), paper.pairs)
    ]


def changed(results, attack, defense, *verdicts):
    """One cell on the last ISA."""
    chosen = (ISAS[-1], attack, defense)
    return [
        made_up(r.cell, *verdicts)
        if (r.cell.isa, r.cell.attack.name, str(r.cell.defense)) == chosen
        else r
        for r in results
    ]


def lines_of(paper, results, width=100):
    lines = paper_lines(paper, compare(paper, results), results, width)
    return [click.unstyle(line) for line in lines]


def text_of(paper, results):
    return " ".join(" ".join(lines_of(paper, results)).split())


def entries_in(lines):
    return re.findall(r"(?:N/A|[YN●▲✗.]'?) *:[YN●▲✗E-]{3}", "\n".join(lines))


def test_dangs_table_is_table_2_1():
    rows = ["YYNNNNNN", "YYYNNNNN", "YNYNNNNN", "YYYNYNNN", "YNYNYNNN", "YYYNYNYN", "YNYNYNYN"]
    lines = lines_of(DANG, as_predicted(DANG))
    assert entries_in(lines) == [f"{sign}:{sign * 3}" for row in rows for sign in row]
    assert len(DANG.pairs) == 56
    assert lines[-1] == "168 entries of the table, counting each ISA: 168 as predicted."


@pytest.mark.parametrize("width", [50, 80, 100])
@pytest.mark.parametrize("paper", PAPERS.values(), ids=list(PAPERS))
def test_a_table_fits_and_loses_no_entry(paper, width):
    lines = lines_of(paper, everywhere(paper, "blocked"), width)
    assert max(map(len, lines)) <= width
    assert len(entries_in(lines)) == sum(bool(entry.pairs) for entry in paper.entries)


@pytest.mark.parametrize("paper", PAPERS.values(), ids=list(PAPERS))
def test_a_prediction_never_makes_the_verdict(paper):
    for verdict, sign in (("blocked", paper.protected), ("succeeded", paper.vulnerable)):
        assert {each.sign for each in compare(paper, everywhere(paper, verdict))} == {sign}


def test_a_difference_is_marked_and_explained_for_its_isa():
    results = changed(as_predicted(BASTION), "syscall-argument", "mardu", "blocked")
    text = text_of(BASTION, results)
    assert (text.count("*1"), "N:NNY*1" in text, "*2" in text) == (3, True, False)
    assert f"MARDU: predicted N. Y on {ISAS[-1]}. A link register." in text
    assert "1 different and explained" in text


def test_a_reason_for_another_verdict_explains_nothing():
    results = changed(as_predicted(BASTION), "syscall-argument", "mardu", "blocked", "succeeded")
    text = text_of(BASTION, results)
    for words in ("UNEXPLAINED", "1 different and unexplained", "replay rewritelab attack"):
        assert words in text


@pytest.mark.parametrize(("verdict", "entry"), [("error", "N:NNE"), ("untestable", "N:NN-")])
def test_no_verdict_is_neither_a_match_nor_a_difference(verdict, entry):
    text = text_of(BASTION, changed(as_predicted(BASTION), "syscall-argument", "mardu", verdict))
    assert (entry in text, "2 without a verdict" in text, "*1" in text) == (True, True, False)


def test_mardus_signs():
    results = changed(everywhere(MARDU, "blocked"), "function-reuse", "mardu", "succeeded")
    found = {(f.entry.row.name, f.entry.column.group, f.isa): f for f in compare(MARDU, results)}

    def last(row, column):
        finding = found[row, column, ISAS[-1]]
        return finding.entry.prediction, finding.sign, finding.agrees

    assert last("MARDU", "A4") == ("▲", "▲", True)
    assert last("Shuffler", "A4") == ("▲", "●", False)
    assert last("ReRanz", "A1") == ("▲", "●", True)
    assert last("Fine-ASLR", "A3") == ("N/A", "●", None)
    assert "TASR: no counterpart" in text_of(MARDU, results)


def test_every_explanation_belongs_to_an_entry():
    for paper in PAPERS.values():
        names = {(entry.row.name, entry.column.name) for entry in paper.entries if entry.pairs}
        assert set(paper.differences) <= names


def test_an_unexplained_difference_fails_the_run(monkeypatch, capsys):
    results = as_predicted(BASTION)
    monkeypatch.setattr(matrix, "run_cells", lambda *_, **__: results)
    assert dispatch(["matrix", "--paper", "bastion"]) == 0
    results = changed(results, "syscall-argument", "mardu", "blocked")
    assert dispatch(["matrix", "--paper", "bastion"]) == 0
    results = [replace(result, expectation=None) for result in results]
    assert dispatch(["matrix", "--paper", "bastion"]) == 1
    assert capsys.readouterr().out.count("UNEXPLAINED") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--paper", "dan"], "'dang'"),
        (["--paper", "dang", "--paper", "mardu"], "one at a time"),
        (["--paper", "dang", "--all"], "leave --all out"),
        (["--paper", "dang", "--attack", "rop"], "leave --attack out"),
        (["--paper", "dang", "--defense", "none"], "leave --defense out"),
        (["--all", "--attack", "rop", "--defense", "none"], "nothing for --all"),
    ],
)
def test_bad_input(arguments, words):
    assert_one_line_error(lab("matrix", *arguments), 2, words)


def test_an_engine_that_tests_nothing_on_an_ascii_terminal():
    chosen = ["--paper", "mardu", "--engine", "native", "--isa", FOREIGN]
    run = lab("matrix", *chosen, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert run.returncode == 1
    assert re.search(rb"MARDU +Y ?:- +Y ?:- +Y *:- +~ ?:-\n", run.stdout), run.stdout.decode()


def run_paper(name, isa, folder):
    chosen = ["--paper", name, "--isa", isa, "--seed", 3, "--json", folder / "out.json"]
    run = lab("matrix", *chosen, timeout=1800)
    assert run.returncode == 0, run.stdout.decode()
    results = json.loads((folder / "out.json").read_text())["results"]
    assert [(r["attack"], r["defense"]) for r in results] == PAPERS[name].pairs
    for result in results:
        assert (result["verdict"], result["paper"]["name"]) == (result["expected"], name)
        assert "--seed 3" in result["replay"]
    entries = [entry for result in results for entry in result["paper"]["entries"]]
    assert all((entry["agrees"] is False) == bool(entry["explanation"]) for entry in entries)
    return {(e["row"], e["column"]) for e in entries if e["agrees"] is False}


@pytest.mark.one_isa
def test_dangs_table_for_real(isa, tmp_path):
    run_paper("dang", isa, tmp_path)


@pytest.mark.full
def test_bastions_table_for_real(isa, tmp_path):
    assert run_paper("bastion", isa, tmp_path) == set()


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_mardus_table_for_real(tmp_path):
    differing = run_paper("mardu", ISAS[0], tmp_path)
    names = {tuple(each.partition(", ")[2] for each in pair) for pair in differing}
    assert names == set(MARDU.differences)
