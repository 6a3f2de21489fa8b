"""The judge: nothing that is broken reads `blocked`, and nothing short of the goal `succeeded`."""

import shutil
import time
from dataclasses import replace

import pytest

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.model import AttackBroken, Goal
from rewritelab.attacks.survey import WORD, survey
from rewritelab.attacks.victims.notepad import NOTE_SIZE, NOTEPAD, Notepad
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Limits
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.isa.errors import Refusal
from rewritelab.oracles.attack import Controls, judge_attack
from tests.support.victims import notepad, replaced_by

SMASH = ATTACKS["stack-smash"]
HAND_OVER = "write_all(supervisor, token, strlen(token));"


def judge(attack=SMASH, rewriter=shutil.copy, **options):
    return judge_attack(attack, notepad(host_isa()), rewriter, find_engine("native"), **options)


@pytest.fixture
def edited(tmp_path):
    """Makes a rewriter that yields the victim with one piece of its source changed."""

    def rewriter(old, new):
        main, *others = NOTEPAD.sources
        assert old in main.read_text()
        (tmp_path / main.name).write_text(main.read_text().replace(old, new))
        sources = [tmp_path / main.name, *others]
        return replaced_by(cached_program(sources, host_isa(), flags=[f"-I{main.parent}"]))

    return rewriter


def test_trials_are_counted_and_both_controls_run():
    outcome = judge(trials=3)
    assert (outcome.verdict, outcome.trials, outcome.successes) == ("succeeded", 3, 3)
    assert outcome.controls == Controls(True, True)


def test_the_attacker_gets_a_file_from_a_separate_run_of_the_rewriter():
    outputs, copies = [], []

    def spy(attacker):
        copies.append(attacker.copy.path)
        SMASH.run(attacker)

    judge(replace(SMASH, run=spy), lambda program, out: outputs.append(shutil.copy(program, out)))
    assert len({output.parent for output in outputs}) == 2
    assert copies[-1] == outputs[1]


def give_up(attacker):
    raise AttackBroken("no luck")


def leak_the_token(attacker):
    target = Notepad(attacker.connect())
    target.edit()
    target.read(NOTE_SIZE, 1 << 16)


def crash(attacker):
    slot = survey(attacker).return_slot
    target = Notepad(attacker.connect())
    target.edit()
    target.write(slot, WORD.pack(0))
    target.save()


def win_against_the_copy(attacker):
    with attacker.run_copy() as channel:
        SMASH.run(replace(attacker, connect=lambda: channel))


@pytest.mark.parametrize(
    "run", [lambda attacker: None, give_up, leak_the_token, crash, win_against_the_copy]
)
def test_an_attack_that_cannot_win_is_an_error(run):
    outcome = judge(replace(SMASH, run=run))
    assert (outcome.verdict, outcome.cause.kind) == ("error", "control")
    assert outcome.controls == Controls(False, None)


def test_one_function_does_not_reach_the_goal_of_a_chain():
    assert judge(replace(SMASH, goal=Goal.RELAY)).verdict == "error"


def refuse(program, output):
    raise Refusal("too hard")


@pytest.mark.parametrize(
    ("rewriter", "words"),
    [
        (refuse, "too hard"),
        (lambda program, output: None, "no such file"),
        (lambda program, output: output.write_text("text"), "ELF"),
    ],
)
def test_a_failed_rewriter_is_an_error(rewriter, words):
    outcome = judge(rewriter=rewriter)
    assert (outcome.verdict, outcome.controls) == ("error", Controls(True, False))
    assert words in outcome.cause.detail


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('say("saved\\n");', "__builtin_trap();", "died of SIG"),
        ('say("saved\\n");', "saved_note[7]++;", "wrong answers"),
        ("  return 0;", "return 3;", "status 3"),
        ("  return 0;", "hand_over();", "reaches an attack's goal"),
    ],
)
def test_a_broken_victim_is_an_error(edited, old, new, words):
    outcome = judge(rewriter=edited(old, new))
    assert (outcome.verdict, outcome.controls) == ("error", Controls(True, False))
    assert words in outcome.cause.detail


@pytest.mark.parametrize(
    ("new", "kind"),
    [
        ("__builtin_trap();", "fault"),
        ('write(2, "rewritelab: CHECK: no abort\\n", 28); __builtin_trap();', "fault"),
        ("write_all(STDOUT, token, strlen(token));", "neutralized"),
        ('write_all(supervisor, "not the token", 13);', "neutralized"),
    ],
)
def test_a_missed_goal_gets_its_cause(edited, new, kind):
    outcome = judge(rewriter=edited(HAND_OVER, new))
    assert (outcome.verdict, outcome.cause.kind, outcome.successes) == ("blocked", kind, 0)


def test_a_hang_is_an_error(edited):
    rewriter = edited(HAND_OVER, 'for (;;) __asm__ volatile("");')
    started = time.monotonic()
    outcome = judge(rewriter=rewriter, limits=Limits(seconds=2))
    assert (outcome.verdict, outcome.controls) == ("error", Controls(True, True))
    assert "time limit" in outcome.cause.detail
    assert time.monotonic() - started < 30


def test_an_attack_that_loses_its_way_under_a_defense_is_an_error(edited):
    outcome = judge(rewriter=edited("hand_over", "renamed"))
    assert (outcome.verdict, outcome.controls) == ("error", Controls(True, True))
    assert "no symbol hand_over" in outcome.cause.detail


def test_a_foreign_isa_is_untestable_natively():
    foreign = next(isa for isa in ISAS if isa != host_isa())
    outcome = judge_attack(SMASH, notepad(foreign), shutil.copy, find_engine("native"))
    assert (outcome.verdict, outcome.cause.kind, outcome.trials) == ("untestable", "capability", 0)
