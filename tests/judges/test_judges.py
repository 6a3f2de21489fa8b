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
from tests.judges.quiet_rewriters import IDLE, QUIET, QUIET_FAULTS, garbles_a_call_number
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
    """As `verify --defense` does by default."""
    guest = Guest(program, seed=seed, limits=Limits(30))
    compare = "syscalls" if engine == "unicorn" else "outputs"
    return verify_file(find_engine(engine), guest, file, compare=compare)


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


def quiet_cases():
    """A stub, and the two calls for which the runtime stands in, are what mardu adds."""
    own = ("drops_a_call", "loses_a_flag_of_a_wrapped_call", "blocks_another_signal")
    for edit in QUIET_FAULTS:
        yield pytest.param(edit, "shadow-stack", id=edit.__name__)
        marks = () if edit.__name__ in own else pytest.mark.full
        yield pytest.param(edit, "mardu", marks=marks, id=f"{edit.__name__}-mardu")


@pytest.mark.parametrize(("edit", "defense"), list(quiet_cases()))
def test_a_quiet_fault_is_caught_by_its_system_calls_alone(edit, defense, isa, tmp_path):
    program, correct = build(QUIET, isa, tmp_path, defense)
    mutant = Mutant(program, correct)
    edit(mutant)
    broken = mutant.save()
    assert verify_file(find_engine("unicorn"), Guest(program), broken).verdict == "equivalent"
    result = judge("unicorn", program, broken)
    assert result.verdict == Verdict.DIFFERENT, result.reason
    found, (sign, function) = result.divergence, QUIET_FAULTS[edit]
    assert found.kind == "syscall"
    assert re.search(sign, f"{found.original} | {found.rewritten}"), found
    assert function in [place.function for place in (found.location, *found.location.callers)]


def test_a_call_turned_into_one_that_the_engine_lacks_is_different(isa, tmp_path):
    program, correct = build(QUIET, isa, tmp_path)
    mutant = Mutant(program, correct)
    garbles_a_call_number(mutant)
    result = verify_file(find_engine("unicorn"), Guest(program), mutant.save())
    assert result.verdict == Verdict.DIFFERENT, result.reason
    assert result.divergence.original.startswith("kill(")
    assert result.divergence.rewritten == "bpf() = -1 ENOSYS"
    (site,) = mutant.find_original("probe_group", "syscall|svc #0|ecall")
    assert result.divergence.location.address == site.address


@pytest.mark.parametrize("defense", ["shadow-stack", "fine-aslr", "mardu"])
def test_a_crash_in_moved_code_is_traced_to_the_original_instruction(defense, isa, tmp_path):
    program, correct = build(QUIET, isa, tmp_path, defense)
    mutant = Mutant(program, correct)
    mutant.replace("probe_group", IDLE, mutant.pick(x86_64="ud2", aarch64="udf 0", riscv64="unimp"))
    crash = judge("unicorn", program, mutant.save()).crash.location
    (site,) = mutant.find_original("probe_group", IDLE)
    assert (crash.module, crash.address) == (str(program), site.address)
    assert [crash.function, crash.callers[0].function] == ["probe_group", "main"]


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
@pytest.mark.parametrize(
    "defense", ["relocate", "shadow-stack", pytest.param("mardu", marks=pytest.mark.full)]
)
@pytest.mark.parametrize(
    "guest", [CONFORMANCE, WORKLOAD, QUIET], ids=["conformance", "workload", "quiet"]
)
@pytest.mark.one_isa
def test_a_correct_rewriter_raises_no_alarm(guest, defense, seeds, isa, tmp_path):
    program, correct = build(guest, isa, tmp_path, defense)
    runs = [("unicorn", seed) for seed in range(1, seeds + 1)]
    runs += [(engine, 1) for engine in engines_for(isa) if engine != "unicorn"]
    for engine, seed in runs:
        result = judge(engine, program, correct, seed)
        assert result.verdict == Verdict.EQUIVALENT, (engine, seed, result.reason)
