"""brop's row, and why it reads as it does."""

import re
from dataclasses import replace
from functools import cache
from itertools import cycle
from pathlib import Path

import pytest

from rewritelab.attacks import brop
from rewritelab.attacks.blind.hijack import Hijack
from rewritelab.attacks.blind.target import PAGE, page_of
from rewritelab.attacks.blind.territory import Territory
from rewritelab.attacks.expectations import expectations
from rewritelab.attacks.victims.doorman import DOORMAN
from rewritelab.cells import defender
from rewritelab.emu.capabilities import capabilities
from rewritelab.emu.engine import find_engine
from rewritelab.isa import ISAS, find_isa, host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.isa.elf import read_elf
from rewritelab.oracles.attack import judge_attack, run_control
from rewritelab.rewriters import parse_defense, rewrite
from rewritelab.rewriters.manifest import read_manifest
from tests.attacks.test_attacks import PROTECTOR
from tests.support.victims import built, defended_by, replaced_by

BROP = brop.ATTACK
UNICORN = find_engine("unicorn")
LEVELS = ("-O0", "-O2", "-Os")
STRONGEST = "fine-aslr+xom"
SHORT_BUDGET = BROP.budget // 10
"""Enough to win, where winning is possible. A whole one takes up to two minutes to spend."""
SEARCH = "find a gadget that writes"

ROW = {column: cell.verdict for (row, column), cell in expectations().items() if row == "brop"}
BEATEN = [defense for defense, verdict in ROW.items() if verdict == "succeeded"]
CALL_GUARDS = ["syscall-allowlist", "bastion", "bastion:from=binary"]
HEAP_GUARDS = ["oscar", "oscar:share=6"]
ELSEWHERE = [*CALL_GUARDS, *HEAP_GUARDS]
"""These guard nothing that it uses, so one ISA each will do."""
CHECKED = ["shadow-stack", "shadow-stack:kind=traditional", "mardu"]
DIVERGING = [defense for defense in ROW if "mvx" in defense]
OUT_OF_REACH = [defense for defense in ROW if defense not in (*BEATEN, *CHECKED, *DIVERGING)]


@cache
def control(isa, level, engine):
    return run_control(BROP, built(DOORMAN, isa, level), find_engine(engine))


@cache
def judged(isa, defense, level="-O2", engine="unicorn", seed=1, budget=BROP.budget):
    return judge_attack(
        replace(BROP, budget=budget),
        built(DOORMAN, isa, level),
        defender(parse_defense(defense), DOORMAN, isa, [level]),
        find_engine(engine),
        seed=seed,
        needs=parse_defense(defense).needs_on(isa),
        control=control(isa, level, engine),
    )


def assert_as_expected(outcome, defense):
    expected = ("goal", None)
    if defense in CHECKED:
        expected = ("check", "find a stop gadget")
    elif defense in DIVERGING:
        expected = ("fault", "read the stack")
    elif defense in OUT_OF_REACH:
        expected = ("budget", SEARCH)
    assert (outcome.cause.kind, outcome.failed_step) == expected, outcome


@pytest.mark.parametrize(
    "defense", [each for each in (*BEATEN, *CHECKED, *DIVERGING) if each not in ELSEWHERE]
)
def test_the_row(isa, defense):
    assert_as_expected(judged(isa, defense), defense)


@pytest.mark.parametrize(("defense", "isa"), [*zip(ELSEWHERE, cycle(ISAS))], ids=str)
def test_the_row_where_system_calls_or_the_heap_are_guarded(defense, isa):
    assert_as_expected(judged(isa, defense), defense)


@pytest.mark.parametrize(
    ("defense", "isa"), [*zip(OUT_OF_REACH, reversed(ISAS), strict=True)], ids=str
)
@pytest.mark.one_isa
def test_the_row_where_the_probes_run_out(defense, isa):
    outcome = judged(isa, defense, budget=SHORT_BUDGET)
    assert_as_expected(outcome, defense)
    assert outcome.probes == SHORT_BUDGET


@pytest.mark.parametrize("defense", [STRONGEST, "fine-aslr"])
def test_the_budget_is_ten_times_the_need(isa, defense):
    assert 0 < 10 * judged(isa, defense).probes <= BROP.budget


def test_unoptimized_code_takes_its_arguments_from_a_frame(isa):
    outcome = judged(isa, STRONGEST, "-O0")
    assert_as_expected(outcome, STRONGEST)
    assert "from its frame" in outcome.steps[-2].detail


@pytest.mark.full
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("defense", ROW)
def test_the_row_holds_over_seeds(isa, defense, level):
    seeds = range(1, 21 if parse_defense(defense).randomizes else 3)
    for seed in seeds:
        whole = defense not in OUT_OF_REACH or seed == 1
        outcome = judged(
            isa, defense, level, seed=seed, budget=BROP.budget if whole else SHORT_BUDGET
        )
        assert_as_expected(outcome, defense)
        if (defense, level) == (STRONGEST, "-O2"):
            assert 10 * outcome.probes <= BROP.budget, seed


def test_a_writer_that_lasts_one_layout_is_replaced():
    """With this seed the first one begins in the distance of a jump."""
    outcome = judged(find_isa("x86_64"), "rerandomize:pointers=offset", seed=3)
    assert outcome.cause.kind == "goal"
    assert "replace the gadget that writes" in [step.name for step in outcome.steps]


@pytest.mark.full
@pytest.mark.parametrize(
    ("engine", "isa"), [("native", host_isa()), *(("qemu", isa) for isa in ISAS)], ids=str
)
@pytest.mark.parametrize("defense", ROW)
def test_the_other_engines_agree(engine, isa, defense):
    budget = SHORT_BUDGET if defense in OUT_OF_REACH else BROP.budget
    outcome = judged(isa, defense, engine=engine, budget=budget)
    if parse_defense(defense).needs_on(isa) <= set(capabilities(find_engine(engine), isa)):
        assert_as_expected(outcome, defense)
    else:
        assert (outcome.verdict, outcome.cause.kind) == ("untestable", "capability")


def after_a_leak(isa, defense, budget, monkeypatch):
    """The attack, told where all code lies at the start, so that a large region is no help."""
    code = []

    def overhear(channel):
        maps = channel.recvuntil(b"\0").decode()
        spans = re.findall(r"^(\w+)-(\w+) ..x", maps, re.MULTILINE)
        code[:] = [page for a, b in spans for page in range(int(a, 16), int(b, 16), PAGE)]
        return channel

    def run(attacker):
        BROP.run(replace(attacker, connect=lambda: overhear(attacker.connect())))

    class Informed(Territory):
        def anywhere(self, turn):
            told = (each for page in code for each in self.around(page + 1, 1))
            return [*told] or super().anywhere(turn)

    monkeypatch.setattr(brop, "Territory", Informed)
    leaky = replace(
        DOORMAN,
        sources=(*DOORMAN.sources, Path(__file__).with_name("leak_maps.c")),
        benign_dialogue=lambda channel: DOORMAN.benign_dialogue(overhear(channel)),
    )
    attack, program = replace(BROP, victim=leaky, run=run), built(leaky, isa)
    undefended = run_control(attack, program, UNICORN)
    attack = replace(attack, budget=budget)
    return judge_attack(attack, program, defended_by(defense), UNICORN, control=undefended)


@pytest.mark.parametrize(
    ("without", "with_it"),
    [
        ("mardu:shadow-stack=off,rerandomize=off", "mardu:shadow-stack=off"),
        pytest.param(
            "rerandomize:period-ms=86400000", "rerandomize:trigger=fork", marks=pytest.mark.full
        ),
    ],
)
@pytest.mark.parametrize(
    "isa", [*(pytest.param(isa, marks=pytest.mark.full) for isa in ISAS[::2]), ISAS[1]], ids=str
)
def test_only_a_new_layout_makes_a_leak_worthless(isa, without, with_it, monkeypatch):
    passed = after_a_leak(isa, without, BROP.budget, monkeypatch)
    assert passed.verdict == "succeeded", passed
    stopped = after_a_leak(isa, with_it, 2 * passed.probes, monkeypatch)
    assert (stopped.cause.kind, stopped.failed_step) == ("budget", SEARCH), stopped


def test_a_run_is_repeatable_with_its_hangs(monkeypatch):
    isa = next(isa for isa in ISAS if isa.link_register)  # where a leaf returns to itself for ever
    sample, seen = Hijack.sample, []

    def spy(hijack, addresses):
        seen[-1] += (replies := sample(hijack, addresses))
        return replies

    control(isa, "-O2", "unicorn")
    monkeypatch.setattr(Hijack, "sample", spy)
    for _ in range(2):
        seen.append([])
        judged.__wrapped__(isa, "relocate")
    assert seen[0] == seen[1]
    assert any(reply.hung for reply in seen[0])


def test_gadgets_lie_in_bodies_and_no_trampoline_passes_for_one(isa, tmp_path, monkeypatch):
    program = built(DOORMAN, isa)
    rewrite(program, "relocate", tmp_path / "moved")
    functions = read_manifest(read_elf(tmp_path / "moved")).functions
    symbols = {symbol.name: symbol for symbol in read_elf(program).symbols}
    in_a_body, moved, trampolines = Hijack.in_a_body, [], []

    def examine(hijack, address, frame):
        base = page_of(hijack.origin) - page_of(symbols["answer"].address)
        moved.append(any(0 <= address - base - f.moved_address < f.moved_size for f in functions))
        start = base + symbols["send_all"].address
        for each in range(start, start + symbols["send_all"].size, isa.instruction_alignment):
            if hijack.measure(each) == frame:
                trampolines.append(in_a_body(hijack, each, frame))
        return in_a_body(hijack, address, frame)

    control(isa, "-O2", "unicorn")
    monkeypatch.setattr(Hijack, "in_a_body", examine)
    assert judged.__wrapped__(isa, "relocate").verdict == "succeeded"
    assert (moved, set(trampolines)) == ([True, True], {False})


def test_it_reads_a_canary_like_any_other_word(isa, tmp_path):
    (tmp_path / "protector.c").write_text("#define GUARD 0x1badc0de2badc000" + PROTECTOR)
    flags = ["-fstack-protector-strong", "-mstack-protector-guard=global"]
    protected = cached_program([*DOORMAN.sources, tmp_path / "protector.c"], isa, flags=flags)
    outcome = judge_attack(BROP, built(DOORMAN, isa), replaced_by(protected), UNICORN)
    assert outcome.verdict == "succeeded", outcome
    assert "0x1badc0de2badc000" in "".join(outcome.steps[1].listing)
