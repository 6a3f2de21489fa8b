"""The canary stops what the compiler's own stops, and leaves sound programs as they were."""

import signal
import subprocess

import pytest

from rewritelab.attacks import ATTACKS
from rewritelab.isa import find_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters import rewrite
from rewritelab.rewriters.defenses import parse_defense
from tests.emu.differences import cases_set_aside
from tests.support.rewriting import assert_passes, engines_for, rewritten, run_on
from tests.support.toolchains import compile_guest

FULL = pytest.mark.full
LEVELS = ("-O2", *(pytest.param(level, marks=FULL) for level in ("-O0", "-Os")))
STOPPED = {
    "contiguous": True,
    "contiguous-leak": False,
    "arbitrary": False,
    "arbitrary-leak": False,
}
STACKS = (
    "shadow-stack+canary",
    *(
        pytest.param(stack, marks=FULL)
        for stack in (
            "canary+shadow-stack:on-return=overwrite,zeroing=on",
            "canary+shadow-stack:kind=traditional",
            "canary+mardu",
            "canary+rerandomize:period-ms=5",
            "canary+fine-aslr+xom",
            "canary+aslr",
            "canary+syscall-hook",
            "canary+syscall-allowlist",
        )
    ),
)


def reasons_by_name(program, report):
    lines = subprocess.run(["nm", program], capture_output=True, text=True, check=True).stdout
    reasons = {each.address: each.reason for each in report.modules[0].manifest.functions}
    symbols = (line.split() for line in lines.splitlines() if not line.startswith(" "))
    return {name: reasons[int(at, 16)] for at, _, name in symbols if int(at, 16) in reasons}


def is_stopped(engine, program, way, message):
    seen = run_on(engine, program, way)
    if seen.stdout == b"hijacked\n":
        return False
    assert seen.signal == signal.SIGABRT and seen.stderr.startswith(message), (way, seen.stderr)
    return True


@pytest.mark.parametrize("level", LEVELS)
def test_it_agrees_with_the_compilers_protector(level, isa, tmp_path):
    bare, compiled = (
        compile_guest("rewriting/overrun.c", isa, flags=(level, flag))
        for flag in ("-fno-stack-protector", "-fstack-protector-all")
    )
    protected = rewritten(bare, "canary", tmp_path)
    for way, stopped in STOPPED.items():
        assert not is_stopped("qemu", bare, way, b"")
        assert is_stopped("qemu", compiled, way, b"*** stack smashing detected") == stopped
        for engine in engines_for(isa):
            assert is_stopped(engine, protected, way, b"rewritelab: CHECK: canary: ") == stopped


@pytest.mark.one_isa
def test_each_process_has_one_value_of_its_own(isa, tmp_path):
    program = compile_guest("rewriting/overrun.c", isa, flags=("-O2", "-fno-stack-protector"))
    protected = rewritten(program, "canary", tmp_path)
    first, second = (run_on("qemu", protected, "show").stdout.split() for _ in range(2))
    for words in (first, second):
        assert max(map(words.count, words)) >= 2
    assert max(first, key=first.count) != max(second, key=second.count)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("link", ["static", pytest.param("pie", marks=FULL)])
def test_frames_of_every_kind(link, level, isa, tmp_path):
    program = compile_guest("rewriting/frames.cc", isa, link=link, flags=(level,))
    reasons = reasons_by_name(program, rewrite(program, "canary", tmp_path / "out"))
    covered = {name: reason for name, reason in reasons.items() if name.startswith("covered_")}
    assert len(covered) >= 11 and covered == dict.fromkeys(covered)
    assert "stack arguments" in reasons["variadic"]
    assert "stack arguments" in reasons["pointed_at"]
    for engine in engines_for(isa):
        assert_passes(engine, tmp_path / "out", *(["untimed"] if engine == "unicorn" else []))


@pytest.mark.parametrize("protection", ["standard", pytest.param("pac-ret+b-key", marks=FULL)])
def test_functions_that_sign_their_return_addresses(protection, tmp_path):
    flags = ("-O2", f"-mbranch-protection={protection}")
    program = compile_guest("rewriting/frames.cc", find_isa("aarch64"), flags=flags)
    reasons = reasons_by_name(program, rewrite(program, "canary", tmp_path / "out"))
    assert (reasons["covered_catcher"] is None) == (protection == "standard")
    assert_passes("qemu", tmp_path / "out")


@pytest.mark.parametrize("level", LEVELS)
def test_the_victims_are_fully_covered(level, isa, tmp_path):
    for sources in {attack.victim.sources for attack in ATTACKS.values()}:
        report = rewrite(cached_program(sources, isa, flags=(level,)), "canary", tmp_path / "out")
        assert [each for each in report.modules[0].manifest.functions if each.reason] == []


@FULL
@pytest.mark.parametrize(
    "source",
    [
        "rewriting/control_flow.c",
        "unwinding.cc",
        "signals.c",
        "threads.c",
        "processes.c",
        "faults.c",
    ],
)
def test_it_lets_sound_programs_be(source, isa, tmp_path):
    program = compile_guest(source, isa, flags=("-O2", "-funwind-tables"))
    output = rewritten(program, "canary", tmp_path)
    for engine in engines_for(isa):
        assert_passes(engine, output, *(f"-{c}" for c in cases_set_aside(source, engine, isa)))


@pytest.mark.one_isa
@pytest.mark.parametrize("stack", STACKS)
def test_it_stacks(stack, isa, tmp_path):
    link = "pie" if "+aslr" in stack else "static"
    sound = compile_guest("rewriting/frames.cc", isa, link=link)
    assert_passes("qemu", rewritten(sound, stack, tmp_path))
    flags = ("-O2", "-fno-stack-protector")
    overrun = compile_guest("rewriting/overrun.c", isa, link=link, flags=flags)
    protected = rewritten(overrun, stack, tmp_path)
    assert is_stopped("qemu", protected, "contiguous", b"rewritelab: CHECK: canary: ")


def test_bastion_cannot_walk_its_frames():
    with pytest.raises(BadInput, match="changes the frames that bastion walks"):
        parse_defense("canary+bastion")
