"""The judges catch every broken rewriter, and raise no alarm over a correct one."""

import re
import signal

import pytest

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest, Limits
from rewritelab.isa import ISAS
from rewritelab.oracles.verification import Verdict, verify_file
from tests.judges.broken_rewriters import BROKEN, CONFORMANCE, TOOTHLESS, WORKLOAD
from tests.judges.mutation import Mutant
from tests.support.rewriting import engines_for, rewritten, run_on
from tests.support.toolchains import compile_guest


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def build(guest, isa, folder, defense="shadow-stack"):
    program = compile_guest(guest, isa, libc="musl")
    return program, rewritten(program, defense, folder)


def judge(engine, program, file, seed=1):
    return verify_file(find_engine(engine), Guest(program, seed=seed, limits=Limits(30)), file)


def signs_in(result):
    seen = result.rewritten
    ending = signal.Signals(seen.signal).name if seen.signal else ""
    places = (each.place for each in result.differences)
    return "\n".join((*places, ending, seen.stderr.decode(errors="replace")))


def cases():
    for rewriter in BROKEN:
        for isa in rewriter.isas:
            for engine in engines_for(isa):
                marks = () if engine == "unicorn" else pytest.mark.full
                name = f"{rewriter.edit.__name__}-{isa}-{engine}"
                yield pytest.param(rewriter, isa, engine, marks=marks, id=name)


@pytest.mark.parametrize(("rewriter", "target", "engine"), list(cases()))
def test_a_broken_rewriter_is_caught(rewriter, target, engine, tmp_path):
    program, correct = build(rewriter.guest, target, tmp_path)
    mutant = Mutant(program, correct)
    rewriter.edit(mutant)
    result = judge(engine, program, mutant.save())
    assert result.verdict == Verdict.DIFFERENT, result.reason
    assert re.search(rewriter.sign, signs_in(result)), signs_in(result)


@pytest.mark.parametrize("edit", TOOTHLESS, ids=lambda edit: edit.__name__)
def test_a_toothless_check_is_caught_by_a_hijack_alone(edit, isa, tmp_path):
    program, correct = build("rewriting/hijack.c", isa, tmp_path)
    mutant = Mutant(program, correct)
    edit(mutant)
    toothless = mutant.save()
    assert judge("unicorn", program, toothless).verdict == Verdict.EQUIVALENT
    assert run_on("unicorn", correct, TOOTHLESS[edit]).signal == signal.SIGABRT
    assert run_on("unicorn", toothless, TOOTHLESS[edit]).stdout == b"hijacked\n"


def test_each_isa_has_twenty_broken_rewriters():
    assert min(sum(isa in each.isas for each in BROKEN) for isa in ISAS) >= 20


@pytest.mark.parametrize("seeds", [2, pytest.param(100, marks=pytest.mark.full)])
@pytest.mark.parametrize("defense", ["relocate", "shadow-stack"])
@pytest.mark.parametrize("guest", [CONFORMANCE, WORKLOAD], ids=["conformance", "workload"])
def test_a_correct_rewriter_raises_no_alarm(guest, defense, seeds, isa, tmp_path):
    program, correct = build(guest, isa, tmp_path, defense)
    runs = [("unicorn", seed) for seed in range(1, seeds + 1)]
    runs += [(engine, 1) for engine in engines_for(isa) if engine != "unicorn"]
    for engine, seed in runs:
        result = judge(engine, program, correct, seed)
        assert result.verdict == Verdict.EQUIVALENT, (engine, seed, result.reason)
