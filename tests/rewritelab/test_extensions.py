"""Defenses, attacks and victims from other packages."""

import json
import os
import shlex
import subprocess
import sys

import pytest

import rewritelab
from rewritelab import BadInput, extensions, selection
from rewritelab.attacks import ATTACK_REGISTRY, VICTIM_REGISTRY, find_attack
from rewritelab.cli.group import dispatch
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.rewriters import parse_defense
from rewritelab.rewriters.defenses import REGISTRY
from tests.support.cache import ROOT
from tests.support.commands import lab
from tests.support.manual import ADDER, blocks

HEADER = "from rewritelab.extend import *\nimport os, shutil, rewritelab\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Where the manual's example is installed."""
    folder = tmp_path_factory.mktemp("site")
    target = blocks("extending.md", "sh")[0].split()[2]
    words = ["pip", "install", "-q", "--python", sys.executable, "--no-deps", "--target", folder]
    subprocess.run([ROOT / "ci/uv", *words, "--reinstall", target], check=True, cwd=ROOT)
    return folder


@pytest.fixture
def forget():
    def clear():
        for registry in (REGISTRY, ATTACK_REGISTRY, VICTIM_REGISTRY, extensions._TABLES):
            vars(registry).pop("_offered", None)
            registry._loaded.clear()
            registry.problems.clear()

    clear()
    yield
    clear()


@pytest.fixture
def example(site, monkeypatch, forget):
    monkeypatch.syspath_prepend(site)


@pytest.fixture
def install(tmp_path, monkeypatch, forget):
    """Makes up a package whose entry points, such as `defenses="name"`, all lead to its X."""

    def make(package, code, **groups):
        (tmp_path / f"{package}.py").write_text(HEADER + code)
        (folder := tmp_path / f"{package}-1.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        points = (f"[rewritelab.{key}]\n{name} = {package}:X\n" for key, name in groups.items())
        (folder / "entry_points.txt").write_text("".join(points))
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, package, raising=False)
        return folder

    return make


@pytest.fixture(scope="module")
def adder():
    return cached_program([ADDER], host_isa())


def defense(body, name="mine"):
    return f"def rewrite(job):\n    {body}\nX = OutsideDefense({name!r}, 'x', rewrite=rewrite)"


def test_the_manual(site, tmp_path):
    said, variables = {}, {"PYTHONPATH": str(site), "COLUMNS": "200"}
    for line in blocks("extending.md", "sh")[0].splitlines()[1:]:
        words = shlex.split(line)[1:]
        words += ["--json=cells.json"] if words[0] == "matrix" else []
        done = lab(*words, cwd=tmp_path, env=os.environ | variables)
        assert done.returncode == 0, done
        said[words[0]] = " ".join(done.stdout.decode().split())
    assert said["list"].count("(from lab-extras)") == 3
    assert "does not say what it protected" in said["rewrite"]
    cells = json.loads((tmp_path / "cells.json").read_text())["results"]
    assert len(cells) == 4 * len(ISAS)
    for cell in cells:
        is_stopped = (cell["attack"], cell["defense"]) == ("name-overflow", "debloat")
        assert cell["verdict"] == cell["expected"] == ("blocked" if is_stopped else "succeeded")


def test_the_example_defense_under_verify(example, isa):
    program = cached_program([ADDER], isa)
    verdicts = [
        rewritelab.verify(program, stdin=stdin, defense=f"debloat:remove={name}").verdict
        for name, stdin in (("say_number", ""), ("say_number", "1\n"), ("absent", ""))
    ]
    assert verdicts == ["equivalent", "different", "not-applied"]


def test_options_reach_the_defense_in_a_cell(example):
    columns = ["debloat:remove=hand_over", "debloat:remove=absent", "debloat:remove=serve"]
    result = rewritelab.matrix(isa=host_isa(), attack="function-reuse", defense=columns)
    assert [(cell.verdict, cell.expected) for cell in result] == [
        ("blocked", "blocked"),
        ("succeeded", None),
        ("error", None),
    ]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("debloet", "did you mean 'debloat'"),
        ("debloat:remov=x", "did you mean 'remove'"),
        ("debloat:remove=a b", "joined by /"),
        ("debloat+canary", "name it alone"),
    ],
)
def test_a_bad_spec(example, spec, message):
    with pytest.raises(BadInput, match=message):
        parse_defense(spec)


def test_which_runs_include_them(example):
    default = selection.select()
    assert extensions.expectation_for("rop", parse_defense("mardu"))
    assert selection.select(["rop"], ["none"]) == [("rop", "none")]
    assert not any("_offered" in vars(r) for r in (REGISTRY, ATTACK_REGISTRY, extensions._TABLES))
    assert not {"debloat", "name-overflow"} & {name for pair in default for name in pair}
    assert ("rop", "debloat") in selection.select(["rop"])
    assert ("name-overflow", "none") in selection.select(defenses=["none"])
    assert ("name-overflow", "debloat") in selection.select(everything=True)


def test_its_output_is_never_cached(install, adder, monkeypatch):
    body = "rewritelab.rewrite(job.program.path, defense=os.environ['AS'], output=job.output)"
    install("moody", defense(body), defenses="mine")
    for inner, verdict in (("canary", "equivalent"), ("none", "not-applied")):
        monkeypatch.setenv("AS", inner)
        assert rewritelab.verify(adder, defense="mine").verdict == verdict


def test_libraries_come_along_and_can_be_replaced(install, adder, tmp_path):
    body = "shutil.copy(job.program.path, job.output); os.makedirs(f'{job.output}.libs/inner')"
    install("bundler", defense(body), defenses="mine")
    for _ in range(2):
        result = rewritelab.rewrite(adder, defense="mine", output=tmp_path / "out")
    assert (tmp_path / "out.libs/inner").is_dir()
    assert (result.protected, "changed nothing" in result.text) == (None, True)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("pass", BadInput, "wrote nothing"),
        ("job.output.write_text('text')", BadInput, "wrote no program"),
        ("shutil.copy(job.program.path, job.output); 1 / 0", BadInput, "ZeroDivisionError"),
        ("raise SystemExit(0)", BadInput, "SystemExit"),
        ("raise Refusal('too odd')", rewritelab.Refusal, "cannot be rewritten: too odd"),
    ],
)
def test_a_defense_that_fails_leaves_the_output_alone(
    install, adder, tmp_path, body, error, message
):
    install("failing", defense(body), defenses="mine")
    (output := tmp_path / "out").write_text("earlier")
    with pytest.raises(error, match=message):
        rewritelab.rewrite(adder, defense="mine", output=output)
    assert output.read_text() == "earlier"


def expecting(text):
    return f"X = __file__ + '.toml'\nwith open(X, 'w') as file: file.write({text!r})"


ATTACK = "X = Attack('mine', 'f', 's', {}, Goal.HAND_OVER, print)"
CELL = "[rop]\n{} = {{ verdict = '{}', reason = 'r', source = 's' }}"


@pytest.mark.parametrize(
    ("code", "groups", "message"),
    [
        ("raise RuntimeError('two\\nlines')", {"defenses": "mine"}, "RuntimeError: two lines"),
        ("raise SystemExit(0)", {"attacks": "mine"}, "SystemExit"),
        ("X = 5", {"victims": "mine"}, "not a rewritelab.extend.Victim"),
        (defense("pass", "other"), {"defenses": "mine"}, "calls itself 'other'"),
        (defense("pass", "canary"), {"defenses": "canary"}, "the lab has that name"),
        (defense("pass", "external"), {"defenses": "external"}, "the lab has that name"),
        (defense("pass", "a+b"), {"defenses": "a+b"}, "a name has up to"),
        (ATTACK.format("'ledger'"), {"attacks": "mine"}, "find_victim"),
        (ATTACK.format("find_victim('leger')"), {"attacks": "mine"}, "did you mean 'ledger'"),
        (ATTACK.format("Victim('ledger', SUPERVISED, bool)"), {"attacks": "mine"}, "be named"),
        ("X = Victim('mine', ('gone.c',), bool)", {"victims": "mine"}, "gone.c: no such file"),
        (expecting(CELL.format("none", "blocked")), {"expectations": "x"}, "the lab's own cell"),
        (expecting(CELL.format("debloat", "fine")), {"expectations": "x"}, "succeeded or blocked"),
        (expecting("[rop]\nnone = 1"), {"expectations": "x"}, "lines of the form"),
    ],
)
def test_a_broken_one_gets_one_line_and_harms_no_other(
    example, install, capsys, code, groups, message
):
    install("broken", code, **groups)
    assert dispatch(["list", "--json=-"]) == 0
    listed, said = capsys.readouterr()
    assert said.count("\n") == 1
    assert "of broken is unusable" in said
    assert message in said
    packages = {entry["name"]: entry.get("package") for entry in json.loads(listed)["results"]}
    assert {name for name in packages if packages[name]} == {"debloat", "name-overflow", "greeter"}
    assert not parse_defense("canary").is_outside


def test_two_packages_with_one_name_and_a_damaged_third(install):
    for package in ("first", "second"):
        install(package, ATTACK.format("find_victim('ledger')"), attacks="mine")
    (install("third", "") / "entry_points.txt").write_bytes(b"[rewritelab.attacks]\n\xff")
    with pytest.raises(BadInput, match="'mine' of first and second is unusable"):
        find_attack("mine")


def test_a_matrix_goes_on_without_a_broken_one(install, tmp_path):
    install("broken", "import nowhere", expectations="broken")
    body = "print('noise'); os.system('echo more'); shutil.copy(job.program.path, job.output)"
    install("noisy", "print('hello')\n" + defense(body), defenses="mine")
    (source := tmp_path / "wrong.c").write_text("not C")
    install("unbuilt", ATTACK.format(f"Victim('wrong', [{str(source)!r}], bool)"), attacks="mine")
    words = ["--attack=rop", "--attack=mine", "--defense=mine", f"--isa={host_isa()}", "--json=-"]
    done = lab("matrix", *words, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.stderr.count(b"No module named 'nowhere'") == 1, done.stderr
    copied, unbuilt = json.loads(done.stdout)["results"]
    assert (copied["verdict"], unbuilt["verdict"]) == ("succeeded", "error")
    assert "wrong.c" in unbuilt["cause"]["detail"]
