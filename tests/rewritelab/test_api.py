"""The functions at the top of the package."""

import dataclasses
import json
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rewritelab
from rewritelab import BadInput, assert_blocked, assert_equivalent
from rewritelab.cli.group import dispatch
from rewritelab.isa import ISAS, find_isa, host_isa
from rewritelab.isa.compiler import cached_program
from tests.support.manual import ADDER, blocks
from tests.support.running import eventually, processes_in

HOST = host_isa().name
FOREIGN = next(isa.name for isa in ISAS if isa != host_isa())


@pytest.fixture(scope="module")
def adder():
    return cached_program([ADDER], host_isa())


@pytest.fixture(scope="module")
def smashed():
    return rewritelab.matrix(isa=HOST, attack="stack-smash", defense=["none", "shadow-stack"])


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options)


def test_the_manual_as_a_script_without_a_main_guard(tmp_path):
    shutil.copy(ADDER, tmp_path)
    (tmp_path / "script.py").write_text("\n".join(blocks("python.md", "python")))
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, check=False
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert b"stack-smash" in (tmp_path / "report.html").read_bytes()


def test_importing_the_package_imports_nothing_else():
    code = "import sys; before = {*sys.modules}; import rewritelab; print(*{*sys.modules} - before)"
    packages = [(name, name.partition(".")[0]) for name in python(code).stdout.split()]
    assert [name for name, top in packages if top not in sys.stdlib_module_names] == ["rewritelab"]


def test_every_exported_name_exists():
    assert all(getattr(rewritelab, name).__name__ == name for name in rewritelab.__all__)
    assert not hasattr(rewritelab, "verfy")


def test_a_chain_of_results(isa, tmp_path):
    built = rewritelab.build(ADDER, isa=isa.aliases[0], output=str(tmp_path / "adder"), optimize=1)
    protected = rewritelab.rewrite(built, defense="shadow-stack", output=tmp_path / "protected")
    assert 0 < protected.protected <= protected.functions
    ran = rewritelab.run(protected, ["a b"], stdin=b"7\nx")
    assert (ran.stdout, ran.stderr) == (b"hello, a b\n> 7\n> ", b"not a number\n")
    assert (ran.status, ran.exit_code, ran.isa, bool(ran)) == (1, 1, isa.name, False)
    assert "status=1, stdout=b'hello, a b" in repr(ran)
    assert assert_equivalent(built, rewritten=protected).coverage.executed > 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        ran.status = 0


def test_the_json_is_the_commands(adder, smashed, tmp_path, monkeypatch):
    monkeypatch.setattr("rewritelab.cli.verify.leave_on_signals", lambda: None)
    file, out, given = tmp_path / "out.json", tmp_path / "out", tmp_path / "input"
    given.write_text("1\n")
    columns = ["--defense=none", "--defense=shadow-stack"]
    pairs = [
        (["matrix", f"--isa={HOST}", "--attack=stack-smash", *columns], smashed),
        (
            ["rewrite", "--defense=canary", "-o", out, adder],
            rewritelab.rewrite(adder, defense="canary", output=out),
        ),
        (
            ["verify", "--defense=canary", "--seed=5", f"--stdin={given}", adder, "x"],
            rewritelab.verify(adder, "x", defense="canary", seed=5, stdin=given),
        ),
        (["run", "--seed=3", adder], rewritelab.run(adder, seed=3)),
    ]
    for (command, *words), result in pairs:
        words = [command, f"--json={file}", *map(str, words)]
        if command in ("matrix", "run"):
            python("from rewritelab.cli import main; main()", *words, input="")
        else:
            assert dispatch(words) == 0
        assert json.loads(file.read_text()) | {"timing": 0} == result.as_json() | {"timing": 0}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: rewritelab.run("missing"), "missing: no such file"),
        (lambda p: rewritelab.run(p, 5), "an argument takes a string or a path, not 5"),
        (lambda p: rewritelab.run(p, None), "not None"),
        (lambda p: rewritelab.run(p, "a\0"), "NUL"),
        (lambda p: rewritelab.run(p, engine="qmeu"), "did you mean 'qemu'"),
        (lambda p: rewritelab.run(p, timeout=0), "above 0"),
        (lambda p: rewritelab.run(p, seed=-1), "seed takes a whole number"),
        (lambda p: rewritelab.run(p, max_memory="1G"), "max_memory takes a whole number"),
        (lambda p: rewritelab.run(p, env={"A=B": "c"}), "name of a variable"),
        (lambda p: rewritelab.run(p, readable="/no/such"), "is not a folder"),
        (lambda p: rewritelab.run(p, stdin=Path("missing")), "cannot be read"),
        (lambda p: rewritelab.verify(p), "exactly one of"),
        (lambda p: rewritelab.verify(p, defense="none", compare="syscall"), "'syscalls'"),
        (lambda p: rewritelab.rewrite(p, defense="none", output=p), "overwrite the input"),
        (lambda p: rewritelab.build(ADDER, isa=HOST, output="x", optimize=7), "optimization"),
        (lambda p: rewritelab.matrix(attack="ropp"), "did you mean 'rop'"),
        (lambda p: assert_blocked("rop"), "needs a defense"),
        (lambda p: assert_blocked([], defense="none"), "needs an attack"),
    ],
)
def test_bad_input(adder, call, message):
    with pytest.raises(BadInput, match=message):
        call(adder)


def test_a_mistyped_keyword_is_not_ignored(adder):
    with pytest.raises(TypeError, match="did you mean 'engine'"):
        rewritelab.run(adder, engin="qemu")
    with pytest.raises(TypeError, match="did you mean 'attack'"):
        rewritelab.matrix(attacks=["rop"])


def test_typed_errors(adder, tmp_path):
    (source := tmp_path / "bad.c").write_text("int main(void) { return nothing; }")
    with pytest.raises(rewritelab.CompileError, match="nothing"):
        rewritelab.build(source, isa=HOST, output=tmp_path / "bad")
    once = rewritelab.rewrite(adder, defense="relocate", output=tmp_path / "once")
    with pytest.raises(rewritelab.Refusal):
        rewritelab.rewrite(once, defense="relocate", output=tmp_path / "twice")


def test_threads_change_nothing_of_the_process(adder, tmp_path, capfd):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, Path.cwd(), resource.getrlimit(resource.RLIMIT_FSIZE)

    def protect_and_run(n):
        program = rewritelab.rewrite(adder, defense="canary", output=tmp_path / f"canary{n}")
        return rewritelab.run(program, engine="native").status

    before = state()
    with ThreadPoolExecutor(6) as pool:
        cell = pool.submit(rewritelab.attack, "rop", defense="shadow-stack")
        options = {"engine": ["unicorn", "qemu"], "directory": tmp_path, "defense": "canary"}
        verified = pool.submit(rewritelab.verify, adder, **options)
        assert list(pool.map(protect_and_run, range(12))) == [0] * 12
    assert (cell.result().verdict, cell.result().cause.kind) == ("blocked", "check")
    assert [each.engine for each in verified.result().verifications] == ["unicorn", "qemu"]
    assert verified.result()
    assert (state(), tuple(capfd.readouterr())) == (before, ("", ""))


def test_the_work_ends_with_its_caller(tmp_path):
    code = "import rewritelab; rewritelab.attack('brop', defense='rerandomize:trigger=fork')"
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as caller:
        eventually(lambda: len(processes_in(tmp_path)) > 1)
        caller.kill()
    eventually(lambda: not processes_in(tmp_path))


def test_reports_and_a_baseline(smashed, tmp_path):
    assert repr(smashed) == "<MatrixResult, passed: 1 succeeded, 1 blocked>"
    assert "2 as expected" in str(smashed)
    smashed.write_junit(tmp_path / "junit.xml")
    assert (tmp_path / "junit.xml").read_text().count("<testcase ") >= 2
    better = smashed.as_json()
    better["results"][0] |= {"verdict": "blocked"}
    (tmp_path / "better.json").write_text(json.dumps(better))
    compared = smashed.against(tmp_path / "better.json")
    assert ([change.kind for change in compared.baseline.changes], bool(compared)) == (
        ["regressed"],
        False,
    )
    with pytest.raises(BadInput, match="2 cells match stack-smash"):
        smashed.cell("stack-smash")


def test_a_failed_assert_blocked_shows_the_steps_and_the_replay(smashed):
    with pytest.raises(AssertionError) as failure:
        assert_blocked(smashed)
    cell = smashed.cell(defense="none")
    assert str(failure.value).startswith("not blocked in 1 of 2 cells")
    for part in ("succeeded (goal)", cell.steps[-1].detail, f"Replay: {cell.replay} --explain"):
        assert part in str(failure.value)


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({"defense": "shadow-stack", "isa": FOREIGN, "engine": "native"}, "untestable"),
        ({"rewriter": ["false", "{in}", "{out}"], "isa": HOST}, "error"),
    ],
)
def test_only_blocked_passes(options, verdict):
    with pytest.raises(AssertionError, match=rf": {verdict} \("):
        assert_blocked("stack-smash", **options)


def test_only_equivalent_passes(adder, smashed, tmp_path):
    (other := tmp_path / "other").write_bytes(adder.read_bytes().replace(b"world", b"wOrld"))
    with pytest.raises(AssertionError, match="(?s)^different.*First diff.*Orld") as failure:
        assert_equivalent(adder, rewritten=other)
    assert f"Replay: rewritelab verify --rewritten {other} {adder}" in str(failure.value)
    with pytest.raises(AssertionError, match="^not-applied"):
        assert_equivalent(adder, defense="none")
    with pytest.raises(AssertionError, match="^untestable"):
        assert_equivalent(
            cached_program([ADDER], find_isa(FOREIGN)),
            defense="canary",
            engine="native",
        )
    with pytest.raises(TypeError):
        assert_equivalent(smashed)
