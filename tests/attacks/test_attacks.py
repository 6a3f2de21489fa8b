"""The attacks differ as their descriptions say. test_arms_race.py has their verdicts."""

import shutil

import pytest

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.expectations import expectations
from rewritelab.attacks.victims.notepad import NOTEPAD
from rewritelab.cells import default_defenses
from rewritelab.emu.engine import find_engine
from rewritelab.isa import host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.isa.elf import read_elf
from rewritelab.oracles.attack import judge_attack
from rewritelab.rewriters import parse_defense
from tests.support.victims import SIGHTED, built, defended_by, notepad, replaced_by

QEMU = find_engine("qemu")

# The compiler's stack protector, with what it needs from a C library.
PROTECTOR = r"""
#include <freestanding.h>
#include <freestanding_syscall.h>
unsigned long __stack_chk_guard;
__attribute__((constructor, no_stack_protector)) static void choose_guard(void) {
#ifdef GUARD
  __stack_chk_guard = GUARD;
#else
  long_system_call(SYSCALL_GETRANDOM, (long)&__stack_chk_guard, 8, 0, 0, 0, 0);
#endif
}
void __stack_chk_fail(void) { _exit(77); }
"""


def in_full(*values):
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


@pytest.mark.parametrize("level", ["-Os", *in_full("-O0", "-O2")])
def test_the_chain_that_a_shadow_stack_stops_is_a_working_one(isa, level):
    """With the first check taken away, the chain wins or meets another check; it never crashes."""
    outputs = []

    def protect_all_but_edit_note(program, output):
        defended_by("shadow-stack")(program, output)
        outputs.append(output)
        if len(outputs) == 1:  # the target; the attacker's copy stays whole
            original, rewritten = read_elf(program), read_elf(output)
            function = next(symbol for symbol in original.symbols if symbol.name == "edit_note")
            data = bytearray(rewritten.data)
            data[place(rewritten, function)] = original.data[place(original, function)]
            output.write_bytes(data)

    outcome = judge_attack(ATTACKS["rop"], notepad(isa, level), protect_all_but_edit_note, QEMU)
    assert outcome.cause.kind in ("goal", "check"), outcome


def place(elf, symbol):
    segment = next(s for s in elf.segments if 0 <= symbol.address - s.address < s.file_size)
    start = symbol.address - segment.address + segment.offset
    return slice(start, start + symbol.size)


@pytest.mark.parametrize("name", SIGHTED)
def test_a_copy_stops_nothing_on_the_real_kernel(name):
    victim = built(ATTACKS[name].victim, host_isa())
    outcome = judge_attack(ATTACKS[name], victim, shutil.copy, find_engine("native"))
    assert outcome.verdict == "succeeded", outcome


@pytest.mark.parametrize(
    ("name", "verdict", "detail"),
    [
        ("stack-smash", "blocked", "status 77"),
        ("stack-smash-leak", "succeeded", "token"),
        ("return-overwrite", "succeeded", "token"),
    ],
)
def test_only_the_blind_contiguous_write_breaks_a_canary(isa, tmp_path, name, verdict, detail):
    (tmp_path / "protector.c").write_text(PROTECTOR)
    flags = ["-fstack-protector-strong", "-mstack-protector-guard=global"]
    protected = cached_program([*NOTEPAD.sources, tmp_path / "protector.c"], isa, flags=flags)
    outcome = judge_attack(ATTACKS[name], notepad(isa), replaced_by(protected), QEMU)
    assert (outcome.verdict, detail in outcome.cause.detail) == (verdict, True), outcome


def test_every_cell_has_an_expectation_with_a_reason():
    columns = {parse_defense(defense).canonical for defense in default_defenses()}
    assert {(attack, defense) for attack in ATTACKS for defense in columns} <= set(expectations())
    for (attack, defense), expectation in expectations().items():
        assert attack in ATTACKS
        assert parse_defense(defense).canonical == defense
        assert expectation.verdict in ("succeeded", "blocked")
        assert expectation.reason
        assert expectation.source
