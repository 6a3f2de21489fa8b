"""Baselines, `merge` and JUnit, mostly on made-up results."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from junitparser import JUnitXml

from rewritelab.cli.reporting import Reports
from rewritelab.isa.errors import BadInput
from rewritelab.results.baseline import compare
from rewritelab.results.html import html_of
from rewritelab.results.junit import junit_of
from rewritelab.results.keys import key_of
from rewritelab.results.reading import read_document
from rewritelab.results.review import review_of
from rewritelab.results.shards import choose_shard
from rewritelab.results.text import summary_lines
from tests.support.commands import assert_one_line_error
from tests.support.results import (
    HOSTILE,
    RELEASED,
    SPELLED_OUT,
    cell,
    document,
    in_process,
    load,
    save,
    verified,
)

THREE = [cell("rop"), cell("brop", "succeeded"), cell("jit-rop")]
ENTRY = {"row": "r", "column": "c", "predicted": "N", "found": "Y", "agrees": False}


@pytest.fixture
def lab(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return partial(in_process, capsys)


def changes(before, after, planned=(), **fields):
    comparison = compare(document(*before), "old.json", document(*after, **fields), planned)
    return comparison.passed, [change.kind for change in comparison.changes]


def junit_cases(path="junit.xml"):
    """As a real reader sees them, once it agrees with the counts."""
    (suite,) = JUnitXml.fromfile(str(path))
    claimed = suite.tests, suite.failures, suite.errors, suite.skipped
    suite.update_statistics()
    assert claimed == (suite.tests, suite.failures, suite.errors, suite.skipped)
    assert len({(case.classname, case.name) for case in suite}) == suite.tests
    return list(suite)


def red(cases):
    return [case for case in cases if not case.is_passed and not case.is_skipped]


def shard(index, count=2, work="abc"):
    return choose_shard(work, index, count)


def save_shards(results=THREE):
    return [save(f"{n}.json", *results[n - 1 :: 2], shard=shard(n)) for n in (1, 2)]


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ("blocked", "blocked", (True, [])),
        ("blocked", "succeeded", (False, ["regressed"])),
        ("blocked", "untestable", (False, ["regressed"])),
        ("blocked", "error", (False, ["regressed"])),
        ("succeeded", "blocked", (True, ["fixed"])),
        ("untestable", "succeeded", (True, ["changed"])),
    ],
)
def test_only_the_loss_of_a_good_verdict_is_worse(before, after, outcome):
    assert changes([cell(verdict=before)], [cell(verdict=after)]) == outcome


def test_vanished_new_and_nothing_in_common():
    assert changes(THREE, THREE[:2]) == (False, ["vanished"])
    assert changes(THREE, THREE[::2]) == (True, [])
    assert changes(THREE[:2], THREE) == (True, ["new"])
    assert changes(THREE[1:2], THREE[:1]) == (False, ["new"])
    assert changes(THREE, THREE[:1], command="attack") == (True, [])


def test_what_makes_a_cell():
    respelled = cell(defense="shadow-stack:on-return=check,kind=parallel")
    assert changes([cell()], [respelled]) == (True, [])
    assert changes([cell()], [cell(), respelled | {"verdict": "error"}]) == (False, ["regressed"])
    assert changes([cell()], [cell(victim_link="freestanding")]) == (True, [])
    for other in ({"isa": "aarch64"}, {"engine": "qemu"}, {"victim_link": "static"}):
        assert changes([cell()], [cell(**other)]) == (False, ["new", "vanished"])
    assert changes([verified("a b")], [verified("a", "b")]) == (False, ["new", "vanished"])
    assert changes([verified("a")], [verified("a", program="echo", replay="x")]) == (True, [])
    assert changes([verified(name="n")], [verified(name="n", program="/moved")]) == (True, [])
    inputs = [verified(replay="--stdin a"), verified(replay="--stdin b")]
    assert changes(inputs, inputs[:1]) == (False, ["vanished"])


def test_cells_of_another_shard_or_unfinished_have_not_vanished():
    planned = [(*key_of(result)[:3], "shadow-stack:kind=parallel") for result in THREE]
    assert changes(THREE, THREE[1:2], planned, shard=shard(2)) == (True, [])
    assert changes(THREE, THREE[1:2], planned[1:], shard=shard(2)) == (False, ["vanished"])
    assert changes(THREE[:1], THREE[1:2], planned, shard=shard(2)) == (True, ["new"])
    assert changes(THREE, THREE[:1], planned, interrupted=True) == (True, [])


def test_released_json_is_a_baseline_and_merges(lab):
    old = RELEASED / "equivalent.json"
    assert lab("merge", save("new.json", verified("hi")), "--baseline", old).returncode == 0
    assert lab("merge", old, "--baseline", "new.json").returncode == 0
    worse = save("worse.json", verified("hi", verdict="different"))
    assert b"regressed" in lab("merge", worse, "--baseline", old).stdout
    reports = ("--json", "out.json", "--junit", "junit.xml", "--html", "out.html")
    assert lab("merge", RELEASED / "matrix.json", *reports).returncode == 0
    assert load("out.json") == load(RELEASED / "matrix.json")
    assert lab("merge", old, RELEASED / "different.json", *reports).returncode == 1
    (failed,) = red(junit_cases())
    assert "First difference: stdout, line 1" in failed.result[0].text


def test_a_regression_shows_everywhere(lab):
    save("old.json", *THREE)
    save("new.json", cell("rop", "succeeded"), cell("brop"))
    reports = ("--json", "-", "--junit", "junit.xml", "--html", "out.html")
    ran = lab("merge", "new.json", "--baseline", "old.json", *reports)
    found = json.loads(ran.stdout)["baseline"]
    assert (ran.returncode, found["passed"], found["compared"]) == (1, False, 2)
    assert [each["kind"] for each in found["changes"]] == ["regressed", "fixed", "vanished"]
    for words in (b"was blocked, now succeeded", b"why it is succeeded", b"rewritelab attack rop"):
        assert words in ran.stderr
    regressed, vanished = (case.result[0] for case in red(junit_cases()))
    assert regressed.message == "succeeded, but the baseline has blocked: why it is succeeded"
    assert "Replay: rewritelab attack rop" in regressed.text
    assert vanished.type == "vanished"
    assert "2 cells need attention" in Path("out.html").read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_baseline_as_windows_saves_it(lab, encoding):
    text = json.dumps(document(*THREE).as_json(), indent=1).replace("\n", "\r\n")
    Path("old.json").write_bytes(text.encode(encoding))
    assert lab("merge", save("new.json", *THREE), "--baseline", "old.json").returncode == 0


def edited(**fields):
    return json.dumps(document(*THREE).as_json() | fields).encode()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (edited()[:-30], "not JSON"),
        (b"\x7fELF\xff\xfe\x80", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (edited(timing={"seconds": float("nan")}), "not JSON"),
        (b"[]", "not a result"),
        (edited(format=True), "not a result"),
        (edited(format=2, results=None), "newer"),
        (edited(results=[cell() | {"verdict": "fine"}]), "results[0].verdict"),
        (edited(results=[{}]), "required"),
        (edited(results="x" * 9999), "is not of type"),
        (edited(command="run"), "`run`"),
        (edited(command="verify", results=[verified()]), "`verify`"),
        (edited(interrupted=True), "interrupted"),
        (json.dumps(document(*THREE[::2], shard=shard(1)).as_json()).encode(), "shard 1/2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_baseline_is_refused_before_any_work(lab, monkeypatch, content, words):
    monkeypatch.setattr("rewritelab.cli.matrix.run_cells", None)
    Path("old.json").write_bytes(content)
    ran = lab("matrix", "--attack", "rop", "--baseline", "old.json", "--junit", "junit.xml")
    assert_one_line_error(ran, 2, "old.json", words)
    assert len(ran.stderr) < 300 and not Path("junit.xml").exists()


def test_a_baseline_gives_way_only_to_a_whole_run_that_passed(lab):
    path = Path(save("old.json", *THREE))
    original = path.read_bytes()

    def deliver(*results, **fields):
        reports = Reports("./old.json", baseline=path)
        return reports.publish(document(*results, **fields), map(key_of, THREE)).passed

    assert not deliver(*THREE[:2])
    deliver(*THREE, cell("stack-smash", "error"))
    deliver(*THREE[::2], shard=shard(1))
    deliver(*THREE[:1], interrupted=True)
    deliver(*THREE[:1], command="attack")
    assert path.read_bytes() == original
    assert deliver(*THREE, cell("stack-smash"))
    assert len(load(path)["results"]) == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--json", "a.json"], "overwrite"),
        (["--html", "b.json", "--baseline", "b.json"], "overwrite"),
        (["--junit", "x", "--html", "./x"], "both --junit and --html"),
        (["--json", "x", "--html", "no/x"], "does not exist"),
    ],
)
def test_outputs_that_collide(lab, options, words):
    save("b.json", cell())
    assert_one_line_error(lab("merge", save("a.json", cell()), *options), 2, words)
    assert not Path("x").exists()


def test_real_shards_join_to_the_bytes_of_the_whole_run(lab):
    def without_timing(name):
        return Path(name).read_text().partition('"timing"')[0]

    run = ["matrix", "--jobs", "1", "--isa", "riscv64", "--attack", "stack-smash"]
    run += ["--defense", "none", "--defense", "canary", "--defense", "shadow-stack:kind=parallel"]
    run += ["--baseline", RELEASED / "matrix.json"]
    assert lab(*run, "--json", "whole.json").returncode == 0
    for n in (1, 2):
        assert lab(*run, "--shard", f"{n}/2", "--json", f"{n}.json").returncode == 0
    for again in ([], run[-2:]):
        assert lab("merge", "2.json", "1.json", *again, "--json", "out.json").returncode == 0
        assert without_timing("out.json") == without_timing("whole.json")


def test_what_does_not_belong_together_is_refused(lab):
    first, second = save_shards()
    plain = save("plain.json", *THREE)
    misplaced = replace(shard(2), positions=(0,))
    for files, words in [
        ([first], "missing shard 2"),
        ([first, second, first], "repeats shard 1/2"),
        ([first, save("other.json", THREE[1], shard=shard(2, work="xyz"))], "another run"),
        ([first, save("third.json", THREE[1], shard=shard(2, 3))], "another run"),
        ([first, save("short.json", shard=shard(2))], "0 of 1 results"),
        ([first, save("misplaced.json", THREE[1], shard=misplaced)], "do not fit"),
        ([first, second, plain], "whole run"),
        ([plain, save("seed.json", cell("x"), seed=2)], "seed 2"),
        ([plain, save("verify.json", verified())], "each kind"),
        ([plain, save("conflict.json", cell("rop", "succeeded"))], "conflicts with plain.json"),
        (["verify.json", save("differs.json", verified(verdict="different"))], "conflicts"),
    ]:
        assert_one_line_error(lab("merge", *files, "--json", "out.json"), 2, words)
    assert not Path("out.json").exists()


def test_one_job_for_each_isa(lab):
    both = [cell(), cell(isa="aarch64")]
    save("old.json", *both)
    for n, result in enumerate(both):
        options = ("--baseline", "old.json", "--json", f"{n}.json")
        assert lab("merge", save("job.json", result), *options).returncode == 1
    ran = lab("merge", "0.json", "1.json", "1.json", "--json", "out.json")
    assert (ran.returncode, load("out.json")["results"]) == (0, both)
    assert b"2 results from 3 files: passed" in ran.stdout
    assert lab("merge", "0.json").returncode == 1


def test_an_interrupted_shard(lab):
    save_shards()
    save("1.json", THREE[0], shard=shard(1), interrupted=True)
    options = ("--baseline", save("old.json", *THREE), "--json", "out.json", "--junit", "junit.xml")
    assert lab("merge", "1.json", "2.json", *options).returncode == 130
    merged = load("out.json")
    assert merged["interrupted"] and merged["results"] == THREE[:2]
    assert not merged["baseline"]["changes"]
    assert [case.name for case in red(junit_cases())] == ["the run finished"]


@pytest.mark.parametrize(
    ("results", "code"),
    [
        (THREE, 0),
        ([cell(), cell("brop", "untestable", expected="blocked")], 0),
        ([cell(paper={"name": "p", "entries": [ENTRY | {"explanation": "known"}]})], 0),
        ([cell(paper={"name": "p", "entries": [ENTRY | {"explanation": None}]})], 1),
        ([cell(expected="succeeded")], 1),
        ([cell(), cell("brop", "error")], 1),
        ([cell(verdict="untestable")], 1),
        ([], 1),
        ([verified()], 0),
        *(
            ([verified(), verified("x", verdict=verdict)], 1)
            for verdict in ("different", "not-applied", "refused", "untestable")
        ),
    ],
)
def test_junit_is_red_exactly_when_the_exit_code_is(lab, results, code):
    assert lab("merge", save("in.json", *results), "--junit", "junit.xml").returncode == code
    assert len(red(cases := junit_cases())) == code
    untestable = [r for r in results if r["verdict"] == "untestable" and "attack" in r]
    assert sum(case.is_skipped for case in cases) == len(untestable)


def test_comparing_nothing_is_red_in_junit(lab):
    options = ("--baseline", save("old.json", THREE[1]), "--junit", "junit.xml")
    ran = lab("merge", save("new.json", cell()), *options)
    assert ran.returncode == 1 and b"No cell was compared" in ran.stdout
    assert [case.name for case in red(junit_cases())] == ["something was compared"]


def test_hostile_text_and_repeated_names(lab):
    twins = [verified(name=HOSTILE, verdict="refused", reason=HOSTILE, replay=n) for n in "abc"]
    ran = lab("merge", save("in.json", *twins), "--junit", "junit.xml")
    assert b"\x1b" not in ran.stdout
    cases = junit_cases()
    assert [case.result[0].message for case in cases] == [SPELLED_OUT] * 3
    assert cases[2].name == f"{SPELLED_OUT} under shadow-stack (3)"


def places(value):
    keys = value if isinstance(value, dict) else range(len(value) * isinstance(value, list))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(["matrix", "different"]), st.data())
def test_any_damage_is_refused_or_reported(tmp_path_factory, name, data):
    damaged = load(RELEASED / f"{name}.json")
    holder, key = data.draw(st.sampled_from(list(places(damaged))))
    value = data.draw(st.sampled_from([..., None, -1, 2.0, True, HOSTILE, [], [1], {}]))
    if value is ...:
        del holder[key]
    else:
        holder[key] = value
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(damaged))
    try:
        read = read_document(path)
    except BadInput:
        return
    review = review_of(replace(read, baseline=compare(read, "itself", read)))
    assert not review.document.baseline.changes
    assert JUnitXml.fromstring(junit_of(review)).tests >= len(read.results)
    assert b"<img" not in html_of(review)
    list(summary_lines(review))
