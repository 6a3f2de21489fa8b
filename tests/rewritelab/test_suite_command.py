"""`verify --suite` on the example of docs/suites.md, and the commands that replay results."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from rewritelab.cli.group import dispatch
from rewritelab.isa.errors import BadInput
from rewritelab.verify_job import VerifyJob
from tests.support.cache import ROOT
from tests.support.commands import REWRITELAB, lab, natively

PAGE = (ROOT / "docs/suites.md").read_text()
PATH = {**os.environ, "PATH": f"{REWRITELAB.parent}:{os.environ['PATH']}"}
PROGRAM = 'program = "build/count-riscv64"\n'


def block(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = shutil.copytree(ROOT / "docs/examples/suite", tmp_path_factory.mktemp("s") / "a b")
    return folder, natively("sh", "-ec", block("sh"), cwd=folder, env=PATH)


@pytest.fixture
def suite(example, tmp_path, monkeypatch):
    """Writes one into a copy of the example, whose parent is the working directory."""
    shutil.copytree(example[0], tmp_path / "a b")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rewritelab.cli.verify.leave_on_signals", lambda: None)

    def write(text=None):
        if text:
            Path("a b/suite.toml").write_text(text)
        return ["--suite", "a b/suite.toml"]

    return write


def verified(*words):
    code = dispatch(["verify", "--json", "out.json", *words])
    return code, json.loads(Path("out.json").read_text())


def script(path, text):
    Path(path).write_text(f"#!/bin/sh\n{text}\n")
    Path(path).chmod(0o755)


def test_the_example(example):
    folder, process = example
    assert (process.returncode, process.stdout.decode()) == (0, block("text")), process.stderr
    assert (folder / "suite.toml").read_text() == block("toml")
    results = json.loads((folder / "results.json").read_text())["results"]
    sizes = {(r["name"], *r["arguments"], r["original"]["stdout_bytes"]) for r in results}
    assert sizes == {("lines", "-l", 3), ("bytes", 2)}
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    assert len({(case.get("classname"), case.get("name")) for case in cases}) == 9


def test_shards_hold_the_same_results_in_the_same_order(suite, example):
    whole = json.loads((example[0] / "results.json").read_text())["results"]
    code, part = verified(*suite(), "--shard", "2/4", "--jobs", "1")
    assert (code, part["shard"]["positions"], part["shard"]["total"]) == (0, [1, 5], 9)
    for ours, theirs in zip(part["results"], (whole[1], whole[5]), strict=True):
        assert ours | {"replay": None} == theirs | {"replay": None}


def test_a_test_that_left_the_suite_fails_the_baseline(suite, example):
    baseline = ("--baseline", str(example[0] / "results.json"))
    assert verified(*suite(), *baseline, "--shard", "9/9")[0] == 0
    code, part = verified(
        *suite(block("toml").replace('"lines"', '"other"')), *baseline, "--shard", "9/9"
    )
    assert (code, part["results"][0]["verdict"]) == (1, "equivalent")


def test_the_engines_of_a_case_share_a_shard(suite):
    engines = ("--engine", "unicorn", "--engine", "qemu")
    code, part = verified(*suite(), *engines, "--defense", "relocate", "--shard", "2/6")
    assert (code, part["shard"]["positions"], part["shard"]["total"]) == (0, [2, 3], 12)
    assert "qemu agrees with unicorn" in part["results"][1]["notes"]


def test_a_failure_is_shown_and_replays(suite, capsys):
    source = Path("a b/count.c")
    source.write_text(source.read_text().replace("print(count)", "print(count + 1)"))
    assert dispatch(["build", "--isa", "riscv64", "-o", "wrong", str(source)]) == 0
    script("tool", 'cp wrong "$1"')
    words = suite(f'[[test]]\n{PROGRAM}args = ["it\'s\\n"]\nstdin-text = "\\\\n\\u0000é\\n"')
    code, document = verified(*words, "--rewriter", "./tool {out}")
    [result] = document["results"]
    assert (code, result["verdict"], result["name"]) == (1, "different", None)
    assert (result["divergence"]["original"], result["divergence"]["rewritten"]) == ("6\n", "7\n")
    shown = capsys.readouterr().out
    assert "First difference: stdout" in shown and shown.endswith("1 result: 1 different\n")

    assert verified(*shlex.split(result["replay"])[2:])[1]["results"] == [result]
    printed = re.search("^Replay: rewritelab verify (.*)", shown, re.MULTILINE)[1]
    again = natively("bash", "-c", f"rewritelab verify --json - {printed}", env=PATH)
    assert json.loads(again.stdout)["results"] == [result]


def test_piped_input_replays(suite):
    words = ("--defense", "relocate", "--env", "A=b c", "--seed", "7", "--stdin", "/dev/stdin")
    process = lab("verify", *words, "--json", "-", "a b/build/count-aarch64", stdin=b"\xff" * 100)
    [result] = json.loads(process.stdout)["results"]
    assert (result["verdict"], result["original"]["stdout_bytes"]) == ("equivalent", 4)
    code, again = verified(*shlex.split(result["replay"])[2:])
    assert (code, again["seed"], again["results"]) == (0, 7, [result])


def test_the_rest_finish_beside_a_crash_a_hang_and_a_failed_rewriter(suite, monkeypatch):
    run = VerifyJob.run

    def troubled(job):
        if job.name == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if job.name == "hang":
            signal.pause()
        return run(job)

    monkeypatch.setattr(VerifyJob, "run", troubled)
    monkeypatch.setattr(
        "rewritelab.suites.running._time_allowed", lambda case: 0.2 if case.label == "hang" else 300
    )
    tests = "".join(f'[[test]]\nname = "{name}"\n' for name in ("hang", "crash", "fine", "tool"))
    text = f'{PROGRAM}defenses = "relocate"\n{tests}rewriter = "false"'
    code, document = verified(*suite(text), "--junit", "out.xml")
    assert code == 1
    assert [(r["name"], r["verdict"], r["reason"]) for r in document["results"]] == [
        ("hang", "error", "the test failed: it did not finish within 0.2 s"),
        ("crash", "error", "the test failed: its process died of signal 9"),
        ("fine", "equivalent", None),
        ("tool", "error", "the rewriter false failed with exit status 1; its stderr was empty"),
    ]
    assert len(list(ElementTree.parse("out.xml").iter("error"))) == 3
    assert dispatch(["merge", "--html", "out.html", "out.json"]) == 1
    assert "died of signal 9" in Path("out.html").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_keeps_the_finished_results(suite, number):
    os.mkfifo("a b/started")
    # It gets past a full pipe only once the lab is watching it.
    script("a b/slow", "head -c 200000 /dev/zero >&2; echo $$ > started; exec sleep 300")
    tests = '[[test]]\ndefenses = "relocate"\n[[test]]\nrewriter = "./slow {out}"'
    command = [REWRITELAB, "verify", *suite(PROGRAM + tests), "--jobs", "1", "--json", "out.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        rewriter = int(Path("a b/started").read_text())
        process.send_signal(number)
        _, said = process.communicate()
    assert process.returncode != 0 and b"kept the 1 of 2 cases" in said
    document = json.loads(Path("out.json").read_text())
    assert document["interrupted"] and [r["verdict"] for r in document["results"]] == ["equivalent"]
    assert not os.path.exists(f"/proc/{rewriter}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["program"], "--suite lists the programs itself"),
        (["--stdin-text", ""], "--stdin-text is for one PROGRAM"),
        (["--rewritten", "x"], "--rewritten is for one PROGRAM"),
        (["--json", "a b/suite.toml"], "would overwrite the input"),
        (["--junit", "a b/count.c"], "would overwrite the input"),
        (["--shard", "1/10"], "too few for 10 shards"),
    ],
)
def test_options_that_do_not_fit_a_suite(suite, words, message):
    with pytest.raises(BadInput, match=message):
        dispatch(["verify", *suite(), *words])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--shard", "1/2", "x"], "--shard needs --suite"),
        (["--stdin-text", r"\q", "x"], "knows only the escapes"),
        (["--stdin-text", "", "--stdin", "-", "x"], "keep one"),
        (["--readable", "a b", "--directory", "a b", "x"], "does not exist"),
        ([], "name one, or give --suite"),
    ],
)
def test_options_that_do_not_fit_a_program(suite, words, message):
    with pytest.raises(BadInput, match=message):
        dispatch(["verify", "--defense", "xom", *words])
