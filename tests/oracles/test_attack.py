"""The judge: nothing that is broken reads `blocked`, and nothing short of the goal `succeeded`."""

import shutil
import time
from contextlib import suppress
from dataclasses import replace

import pytest

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.model import AttackBroken, AttackStopped, Goal
from rewritelab.attacks.survey import WORD, survey
from rewritelab.attacks.victims.notepad import NOTE_SIZE, NOTEPAD, Notepad
from rewritelab.emu.capabilities import capabilities
from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Limits
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.isa.errors import Refusal
from rewritelab.oracles.attack import Controls, default_trials, judge_attack
from tests.support.engines import each_engine_once
from tests.support.victims import notepad, replaced_by

SMASH = ATTACKS["stack-smash"]
HAND_OVER = "write_all(supervisor, token, strlen(token));"


def judge(attack=SMASH, rewriter=shutil.copy, **options):
    return judge_attack(attack, notepad(host_isa()), rewriter, find_engine("native"), **options)


@pytest.fixture
def edited(tmp_path):
    """Makes a rewriter that yields the victim with one piece of its source changed."""

    def rewriter(old, new):
        [file] = (source for source in NOTEPAD.sources if old in source.read_text())
        (tmp_path / file.name).write_text(file.read_text().replace(old, new))
        sources = [tmp_path / file.name if each == file else each for each in NOTEPAD.sources]
        return replaced_by(cached_program(sources, host_isa(), flags=[f"-I{file.parent}"]))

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


@each_engine_once
def test_a_defense_that_needs_what_the_engine_lacks_is_untestable(engine):
    engine = find_engine(engine)
    outcome = judge_attack(SMASH, notepad(host_isa()), shutil.copy, engine, needs={"execute-only"})
    able = "execute-only" in capabilities(engine, host_isa())
    assert outcome.cause.kind == ("goal" if able else "capability")
    assert (outcome.verdict == "untestable") == ("execute-only" in outcome.cause.detail) != able


@pytest.mark.parametrize(
    "peek", [lambda attacker: attacker.copy.data, lambda attacker: attacker.run_copy().__enter__()]
)
def test_a_blind_attack_has_no_copy(peek):
    def cheat(attacker):
        assert attacker.isa == host_isa()
        peek(attacker)

    outcome = judge(replace(SMASH, run=cheat, blind=True))
    assert (outcome.verdict, "it is blind" in outcome.cause.detail) == ("error", True)


def then(afterwards, **fields):
    """An attack that smashes the stack, and does more if the victim lives on."""

    def run(attacker):
        with suppress(EOFError):
            SMASH.run(attacker)
        afterwards(attacker)

    return replace(SMASH, run=run, **fields)


def guess_forever(attacker):
    with attacker.attempting("guess"):
        while True:
            attacker.probes.spend()


def test_a_spent_budget_is_the_cause_and_names_its_step(edited):
    outcome = judge(then(guess_forever, budget=1234), edited(HAND_OVER, ""))
    assert (outcome.verdict, outcome.cause.kind) == ("blocked", "budget")
    assert (outcome.failed_step, outcome.probes) == ("guess", 1234)
    assert "1,234 probes" in outcome.cause.detail


def test_an_attack_that_gives_up_names_its_step(edited):
    def resign(attacker):
        with attacker.attempting("look"):
            raise AttackStopped("nothing there")

    outcome = judge(then(resign), edited(HAND_OVER, ""))
    assert (outcome.cause.kind, outcome.failed_step) == ("neutralized", "look")
    assert outcome.steps[-1].detail == "failed: nothing there"
    assert judge(then(resign)).failed_step is None


def logged(*lines):
    text = "".join(f"{line}\\n" for line in lines)
    return f'write_all(2, "{text}", strlen("{text}"));'


CHECK, ABORTED = "rewritelab: CHECK: caught", "worker died of signal 6"
CRASHED, KILLED = "worker died of signal 11", "worker died of signal 9"


@pytest.mark.parametrize(
    ("log", "budget", "kind"),
    [
        ((CHECK, ABORTED), 0, "check"),
        ((CHECK, ABORTED), 5, "check"),
        ((CHECK, CRASHED, ABORTED), 0, "fault"),
        ((CRASHED, KILLED), 0, "fault"),
        ((CRASHED, CHECK, ABORTED, CRASHED), 5, "budget"),
        ((KILLED,), 0, "control"),
    ],
)
def test_the_deaths_of_workers_are_attributed(edited, log, budget, kind):
    attack = then(guess_forever, budget=budget) if budget else SMASH
    assert judge(attack, edited(HAND_OVER, logged(*log))).cause.kind == kind


def test_a_worker_that_dies_in_a_benign_dialogue_is_an_error(edited):
    outcome = judge(rewriter=edited('say("saved\\n");', logged(CHECK, ABORTED)))
    assert (outcome.verdict, outcome.controls) == ("error", Controls(True, False))
    assert "caught" in outcome.cause.detail


@each_engine_once
def test_the_copy_never_shares_the_targets_random_bytes(engine, edited):
    seen = []

    def listen(channel):
        channel.recvuntil(b"random:")
        seen.append(channel.recv(16))
        return channel

    def eavesdrop(attacker):
        if b"random:" not in attacker.copy.data:
            return SMASH.run(attacker)
        for _ in range(2):
            with attacker.run_copy() as channel:
                listen(channel)
        return Notepad(listen(attacker.connect())).quit()

    tell = """char** entry = argv + argc + 1;
        while (*entry++) {}
        while (*entry != (char*)25) entry += 2;  // AT_RANDOM
        say("random:");
        write_all(STDOUT, entry[1], 16);
        token = argv[1];"""
    attack, rewriter = replace(SMASH, run=eavesdrop), edited("token = argv[1];", tell)
    judge_attack(attack, notepad(host_isa()), rewriter, find_engine(engine), trials=2)
    assert len(set(seen)) == len(seen) == 6


def test_only_chance_calls_for_more_trials():
    attack = replace(SMASH, trials=3)
    assert [default_trials(attack, randomizes=chance) for chance in (False, True)] == [1, 3]
