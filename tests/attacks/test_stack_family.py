"""Dang's Table 2.1, cell by cell, the rows beyond it, and the limits that each attack keeps to."""

from dataclasses import replace
from functools import cache

import pytest

from rewritelab.attacks import ATTACKS, stack_steps
from rewritelab.attacks.expectations import expectations
from rewritelab.attacks.model import Channel
from rewritelab.attacks.victims.cabinet import GUEST
from rewritelab.attacks.victims.notepad import NOTEPAD
from rewritelab.emu.capabilities import capabilities
from rewritelab.emu.engine import find_engine
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.oracles.attack import judge_attack, run_control
from rewritelab.rewriters import parse_defense
from tests.support.victims import WINS, built, ending, judge, notepad, replaced_by

FIXED, RANDOM, TRADITIONAL = (
    "shadow-stack:offset=fixed",
    "shadow-stack",
    "shadow-stack:kind=traditional",
)
CHECKED, REPAIRED, CRASHED = ((kind, "return") for kind in ("check", "neutralized", "fault"))


def with_option(design, option):
    return f"{design}{',' if ':' in design else ':'}{option}"


def overwriting(design):
    return with_option(design, "on-return=overwrite")


def zeroing(design):
    return with_option(design, "zeroing=on")


COLUMNS = [
    f"{write}{leak}{aim}"
    for write in ("stack-smash", "return-overwrite")
    for leak in ("", "-leak")
    for aim in ("", "-data")
]
THESIS = {
    "canary": "YY NN NN NN",
    FIXED: "YY YN NN NN",
    overwriting(FIXED): "YN YN NN NN",
    RANDOM: "YY YN YN NN",
    overwriting(RANDOM): "YN YN YN NN",
    TRADITIONAL: "YY YN YN YN",
    overwriting(TRADITIONAL): "YN YN YN YN",
}
TABLE = {
    (name, design): WINS if mark == "N" else REPAIRED if "overwrite" in design else CHECKED
    for design, marks in THESIS.items()
    for name, mark in zip(COLUMNS, marks.replace(" ", ""), strict=True)
}
BEYOND = {
    **{("stack-smash-replay", design): WINS for design in THESIS},
    ("stack-smash-replay", "canary"): CHECKED,
    **{(name, design): WINS for name in ("stack-pivot", "expired-return") for design in THESIS},
    **{
        (name, design): CHECKED
        for name in ("stack-pivot", "expired-return")
        for design in (TRADITIONAL, overwriting(TRADITIONAL))
    },
    ("stack-pivot", zeroing(RANDOM)): WINS,
    ("stack-pivot", zeroing(overwriting(FIXED))): WINS,
    ("expired-return", zeroing(RANDOM)): CHECKED,
    ("expired-return", zeroing(overwriting(FIXED))): CRASHED,
}
FAMILY = [name for name, attack in ATTACKS.items() if attack.family == "stack"]


@cache
def control(name, isa, level, engine):
    attack = ATTACKS[name]
    return run_control(attack, built(attack.victim, isa, level), find_engine(engine))


def judged(name, defense, isa, level="-O2", engine="unicorn", **options):
    shared = control(name, isa, level, engine)
    return judge(ATTACKS[name], defense, isa, level, engine=engine, control=shared, **options)


def assert_cell(name, design, isa, *arguments, **options):
    outcome = judged(name, design, isa, *arguments, **options)
    assert ending(outcome) == (TABLE | BEYOND)[name, design], outcome
    assert outcome.verdict == expectations()[name, design].verdict
    assert outcome.successes in (0, outcome.trials)


@pytest.mark.parametrize(("name", "design"), TABLE)
def test_the_table(isa, name, design):
    assert_cell(name, design, isa)


@pytest.mark.one_isa
@pytest.mark.parametrize(("name", "design"), BEYOND)
def test_beyond_the_table(isa, name, design):
    assert_cell(name, design, isa)


@pytest.mark.full
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize(("name", "design"), TABLE | BEYOND)
def test_other_levels_and_seeds(isa, name, design, level):
    assert_cell(name, design, isa, level, seed=2, trials=2)


@pytest.mark.full
@pytest.mark.parametrize(
    ("engine", "isa"), [*(("qemu", isa) for isa in ISAS), ("native", host_isa())], ids=str
)
@pytest.mark.parametrize(("name", "design"), TABLE | BEYOND)
def test_other_engines(engine, isa, name, design):
    if parse_defense(design).needs_on(isa) <= set(capabilities(find_engine(engine), isa)):
        assert_cell(name, design, isa, engine=engine)
    else:
        assert judged(name, design, isa, engine=engine).verdict == "untestable"


@pytest.mark.one_isa
@pytest.mark.parametrize("name", FAMILY)
def test_the_placebo_stops_nothing(isa, name):
    assert ending(judged(name, "relocate", isa)) == WINS


@pytest.mark.one_isa
@pytest.mark.parametrize("design", [design for design in THESIS if design != "canary"])
def test_at_a_random_base_the_replay_gives_the_cells_of_the_thesis(isa, design):
    outcome = judged("stack-smash-replay", f"aslr+{design}", isa)
    assert ending(outcome) == TABLE["stack-smash-data", design], outcome


@pytest.mark.one_isa
@pytest.mark.parametrize("name", [name for name in FAMILY if name.endswith(("data", "replay"))])
def test_it_is_the_data_that_wins(isa, name, monkeypatch):
    """With the role left as it was, the same writes leave a victim that runs on."""
    monkeypatch.setattr(stack_steps, "OWNER", GUEST)
    outcome = run_control(ATTACKS[name], built(ATTACKS[name].victim, isa), find_engine("unicorn"))
    assert ending(outcome) == REPAIRED, outcome


def commands_of(name, defense):
    """The first line of all that the attack sends to its defended target, as words."""
    sent = []

    def run(attacker):
        def connect():
            channel = attacker.connect()

            def send(data):
                sent.append(data.partition(b"\n")[0].decode().split())
                channel.send(data)

            return Channel(send, channel.recv, channel.recvuntil)

        ATTACKS[name].run(replace(attacker, connect=connect))

    shared = control(name, host_isa(), "-O2", "unicorn")
    judge(replace(ATTACKS[name], run=run), defense, host_isa(), "-O2", control=shared)
    return sent


@pytest.mark.parametrize("name", FAMILY)
def test_each_keeps_to_its_threat_model(name):
    commands = commands_of(name, FIXED)
    writes = [[int(number) for number in words[1:]] for words in commands if words[0] == "write"]
    assert any(words[0] in ("read", "show") for words in commands) == ("leak" in name)
    if name.startswith("stack-smash"):
        assert [offset for offset, _ in writes] == [0]
    else:
        forges_a_copy = name in ("return-overwrite", "return-overwrite-leak")
        assert [size for _, size in writes] == [8] * (1 + forges_a_copy)


# A traditional shadow stack that is not protected: a variable points to its top.
EXPOSED_STACK = r"""
#include <freestanding.h>
#include <freestanding_syscall.h>
static void** top;
void enter_frame(void* return_address) {
  if (!top) top = (void**)long_system_call(SYSCALL_MMAP, 0, 4096, 3, 0x22, -1, 0);
  *top++ = return_address;
}
void leave_frame(void* return_address) {
  if (*--top != return_address) _exit(77);
}
"""


@pytest.mark.parametrize(
    ("name", "detail"), [("stack-smash-leak", "status 77"), ("return-overwrite-leak", "token")]
)
def test_the_search_finds_a_compact_stack_that_a_variable_points_to(tmp_path, name, detail):
    """So it is the protection that defeats it under `kind=traditional`, and not the shape."""
    main, *rest = NOTEPAD.sources
    slot = "((void* volatile*)__builtin_frame_address(0))[1]"
    text = main.read_text().replace(
        "  char draft[NOTE_SIZE];", f"  char draft[NOTE_SIZE];\n  enter_frame({slot});"
    )
    text = text.replace('  say("saved\\n");', f'  say("saved\\n");\n  leave_frame({slot});')
    (tmp_path / main.name).write_text(EXPOSED_STACK + text)
    isa = next(isa for isa in ISAS if isa.frame_pointer_bias == 0)
    exposed = cached_program([tmp_path / main.name, *rest], isa, flags=[f"-I{main.parent}"])
    engine = find_engine("unicorn")
    outcome = judge_attack(ATTACKS[name], notepad(isa), replaced_by(exposed), engine)
    assert detail in outcome.cause.detail, outcome
