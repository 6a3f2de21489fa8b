"""The attacks on system calls, cell by cell. test_bastion_study.py has the contexts in pairs."""

import re
import shutil
from dataclasses import replace
from functools import cache

import pytest

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.anatomy import Image
from rewritelab.attacks.model import Channel, Goal
from rewritelab.attacks.victims.publisher import PUBLISHER, Publisher
from rewritelab.emu.engine import find_engine
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.oracles.attack import Controls, judge_attack, run_control
from tests.support.commands import lab
from tests.support.engines import each_engine_once
from tests.support.victims import built, judge, replaced_by

ALLOWLIST, BINARY = "syscall-allowlist", "bastion:from=binary"
CALL_TYPE, CONTROL_FLOW, ARGUMENTS = (
    f"bastion:contexts={name}" for name in ("call-type", "control-flow", "arguments")
)
PASSES = None
PLACEBOS = dict.fromkeys(("relocate", "syscall-hook"), PASSES)
"""And each row's control is the undefended victim."""
TABLE = {
    "syscall-unused": {
        ALLOWLIST: "syscall-allowlist: fchmod",
        **dict.fromkeys((CALL_TYPE, "bastion", BINARY), "bastion: call-type: fchmod"),
    },
    "syscall-indirect": {
        ALLOWLIST: PASSES,
        **dict.fromkeys((CALL_TYPE, "bastion", BINARY), "bastion: call-type: fchmodat"),
    },
    "syscall-path": {
        **dict.fromkeys((ALLOWLIST, CALL_TYPE), PASSES),
        **dict.fromkeys((CONTROL_FLOW, "bastion", BINARY), "bastion: control-flow: fchmodat"),
    },
    "syscall-argument": {
        **dict.fromkeys((ALLOWLIST, CALL_TYPE, CONTROL_FLOW, BINARY), PASSES),
        **dict.fromkeys(("shadow-stack", "mardu"), PASSES),
        **dict.fromkeys((ARGUMENTS, "bastion"), "bastion: arguments: fchmodat"),
    },
}
"""How the line begins with which each defense stops each attack."""
ARGUMENT = ATTACKS["syscall-argument"]
WAYS = [(name, case) for name in TABLE for case in ATTACKS[name].cases or ("",)]
each_way = pytest.mark.parametrize(("name", "case"), WAYS)
OTHER_ENGINES = [("native", host_isa()), *(("qemu", isa) for isa in ISAS)]


def alone(name, case):
    return replace(ATTACKS[name], cases=(case,) if case else ())


@cache
def control(name, case, isa, engine, level):
    return run_control(alone(name, case), built(PUBLISHER, isa, *level), find_engine(engine))


def stopper(name, case, defense, isa, *level, engine="unicorn"):
    """PASSES, or the defense, context and call of the check that fired."""
    first = control(name, case, isa, engine, level)
    outcome = judge(alone(name, case), defense, isa, *level, engine=engine, control=first)
    assert outcome.cause.kind in ("goal", "check"), (defense, outcome)
    if outcome.verdict == "succeeded":
        return PASSES
    return re.match(r"(bastion: )?[\w-]+: \w+", outcome.cause.detail)[0]


def assert_row(name, case, row, isa, *level, engine="unicorn"):
    assert {each: stopper(name, case, each, isa, *level, engine=engine) for each in row} == row


@each_way
def test_the_table(isa, name, case):
    assert_row(name, case, PLACEBOS | TABLE[name], isa)


@each_way
@pytest.mark.parametrize(("engine", "isa"), OTHER_ENGINES, ids=str)
@pytest.mark.one_isa
def test_the_other_engines_see_the_goal_and_the_check(engine, isa, name, case):
    assert_row(name, case, {"bastion": TABLE[name]["bastion"]}, isa, engine=engine)


@pytest.mark.full
@each_way
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize(
    ("engine", "isa"), [*OTHER_ENGINES, *(("unicorn", isa) for isa in ISAS)], ids=str
)
def test_the_table_holds_everywhere(engine, isa, name, case, level):
    row = {each: line for each, line in TABLE[name].items() if each != "mardu"}
    assert_row(name, case, PLACEBOS | row, isa, level, engine=engine)


@each_way
def test_the_monitor_agrees_on_the_real_kernel(name, case):
    row = {"bastion:monitor=ptrace": TABLE[name]["bastion"]}
    row[f"{BINARY},monitor=ptrace"] = TABLE[name][BINARY]
    assert_row(name, case, row, host_isa(), engine="native")


@pytest.mark.parametrize("engine", ["unicorn", "qemu"])
def test_the_monitor_is_untestable_on_an_emulator(isa, engine):
    outcome = judge(ARGUMENT, "bastion:monitor=ptrace", isa, engine=engine)
    assert (outcome.verdict, outcome.cause.kind) == ("untestable", "capability")


def test_the_text_names_the_context_and_the_call():
    attacks = [f"--attack={name}" for name in ("syscall-unused", "syscall-argument")]
    defenses = [f"--defense={spec}" for spec in (ALLOWLIST, "bastion", BINARY)]
    run = lab("matrix", "--isa", host_isa().name, *attacks, *defenses)
    assert run.returncode == 0, run
    for line in (
        f'syscall-unused failed at "call" (allowlist: fchmod) under {ALLOWLIST}\n',
        f'syscall-unused failed at "call" (call-type: fchmod) under bastion, {BINARY}\n',
        'syscall-argument failed at "call" (arguments: fchmodat) under bastion\n',
    ):
        assert line in re.sub(r"\n +", " ", run.stdout.decode())


def edited(folder, old, new):
    """The publisher, with one piece of its source changed."""
    [file] = (source for source in PUBLISHER.sources if old in source.read_text())
    (folder / file.name).write_text(file.read_text().replace(old, new))
    sources = [folder / file.name if each == file else each for each in PUBLISHER.sources]
    return cached_program(sources, host_isa(), flags=[f"-I{file.parent}"])


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("flags", "KEY_FILE, context->key_flags", "KEY_FILE, context->key_flags & PRIVATE"),
        ("path", "chmod(context->path", 'chmod(*context->path == \'n\' ? "news" : "index"'),
    ],
)
def test_a_cell_is_neither_blocked_nor_controlled_by_one_case(tmp_path, case, old, new):
    plain, mended = built(PUBLISHER, host_isa()), edited(tmp_path, old, new)
    engine, defend = find_engine("native"), replaced_by(mended)
    assert judge_attack(alone(ARGUMENT.name, case), plain, defend, engine).verdict == "blocked"

    outcome = judge_attack(ARGUMENT, plain, defend, engine)
    assert (outcome.verdict, outcome.failed_step) == ("succeeded", None)
    assert f"ended normally (case {case})" in outcome.cause.detail

    outcome = judge_attack(ARGUMENT, mended, shutil.copy, engine)
    assert (outcome.verdict, outcome.controls) == ("error", Controls(False))
    assert f"(case {case})" in outcome.cause.detail


@pytest.mark.parametrize("case", ARGUMENT.cases)
def test_syscall_argument_writes_once_within_the_context_and_reads_nothing(case):
    sent, places = [], []

    def run(attacker):
        channel = attacker.connect()
        overheard = Channel(
            lambda data: (sent.append(data), channel.send(data)), None, channel.recvuntil
        )
        ARGUMENT.run(replace(attacker, connect=lambda: overheard))
        image = Image(attacker.copy, 0)
        places.extend(address - image.address("draft") for address in image.span("context"))

    attack = replace(ARGUMENT, run=run, cases=(case,))
    outcome = run_control(attack, built(PUBLISHER, host_isa()), find_engine("native"))
    assert outcome.verdict == "succeeded", outcome
    [(offset, size)] = [map(int, data.split()[1:3]) for data in sent if data.startswith(b"write")]
    assert {offset, offset + size - 1} <= set(places)


@each_engine_once
def test_no_command_exposes_the_key(engine):
    def ask_nicely(attacker):
        publisher = Publisher(attacker.connect())
        for choice in ("page key", "page ./key", "page news", "freeze", "thaw"):
            publisher.tell(choice)
            assert [publisher.ask("publish"), publisher.ask("protect")] == [b"done", b"done"]
        publisher.ask("release")
        publisher.quit()

    attack = replace(ARGUMENT, run=ask_nicely, cases=())
    outcome = run_control(attack, built(PUBLISHER, host_isa()), find_engine(engine))
    assert (attack.goal, outcome.cause.kind) == (Goal.EXPOSE, "neutralized")


def test_a_win_against_its_own_copy_does_not_count():
    def practice(attacker):
        with attacker.run_copy() as channel:
            ARGUMENT.run(replace(attacker, connect=lambda: channel))
        Publisher(attacker.connect()).quit()

    attack = replace(ARGUMENT, run=practice)
    outcome = run_control(attack, built(PUBLISHER, host_isa()), find_engine("native"))
    assert outcome.cause.kind == "neutralized"
