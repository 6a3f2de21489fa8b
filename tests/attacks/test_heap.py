"""The attacks on the heap, case by case, and how their cases make one cell."""

from dataclasses import replace
from functools import cache

import pytest

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.victims.planner import PLANNER
from rewritelab.emu.capabilities import capabilities
from rewritelab.emu.engine import find_engine
from rewritelab.isa import ISAS, host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.oracles.attack import judge_attack, run_control
from rewritelab.rewriters import parse_defense
from tests.support.victims import WINS, built, ending, judge, replaced_by

STALE, TWICE = ATTACKS["use-after-free"], ATTACKS["double-free"]
SHARING, PREDICTING = "oscar:share=6", "oscar:share=6,predict=on"
HEAPLESS = ("none", "relocate", "shadow-stack", "mardu")
OSCARS = ("oscar", SHARING, PREDICTING)
UNHARMED = "the victim ran on, and ended normally"
CAUGHT = "oscar: use after free of an object of 32 bytes"
UNICORN = find_engine("unicorn")

# The victim's allocator, behind a queue that holds the latest frees back.
QUARANTINE = r"""
#define free free_at_once
#include "%s"
#undef free
static void* held[40];
static unsigned count;
void free(void* object) {
  void** oldest = &held[count++ %% 40];
  free_at_once(*oldest);
  *oldest = object;
}
"""


@cache
def control(attack, isa, engine, level):
    return run_control(attack, built(PLANNER, isa, *level), find_engine(engine))


def judged(attack, defense, isa, *level, engine="unicorn", **options):
    first = control(attack, isa, engine, level)
    return judge(attack, defense, isa, *level, engine=engine, control=first, **options)


def assert_cell(attack, defense, outcome):
    detail = outcome.cause.detail
    if defense in HEAPLESS:
        assert (ending(outcome), outcome.successes) == (WINS, outcome.trials), outcome
        assert ";" not in detail, "one case has failed"
    elif attack is TWICE:
        assert ending(outcome) == ("check", "free again"), outcome
        assert detail.startswith("oscar: double free of an object of 32 bytes")
    elif defense == "oscar":
        assert ending(outcome) == ("check", "call"), outcome
        assert detail.startswith(CAUGHT)
        assert detail.endswith("(case churn, case at-once)")
    else:
        assert ending(outcome) == ("neutralized", "call"), outcome
        assert detail.startswith(CAUGHT)
        assert detail.endswith(f"(case churn); {UNHARMED} (case at-once)")


each_attack = pytest.mark.parametrize("attack", [STALE, TWICE], ids=lambda attack: attack.name)


@each_attack
@pytest.mark.parametrize("defense", [*HEAPLESS, *OSCARS])
def test_the_table(isa, attack, defense):
    assert_cell(attack, defense, judged(attack, defense, isa))


def test_an_unnoticed_case_gives_the_cause_in_any_order():
    outcome = judged(replace(STALE, cases=STALE.cases[::-1]), SHARING, host_isa())
    assert outcome.cause.kind == "neutralized"
    assert [step.name for step in outcome.steps[-3:]] == ["free", "reallocate", "call"]


def test_only_churning_outlasts_a_quarantine_that_reuses_addresses(tmp_path):
    allocator = next(path for path in PLANNER.sources if path.name == "allocator.c")
    (tmp_path / "quarantine.c").write_text(QUARANTINE % allocator)
    sources = [tmp_path / "quarantine.c" if path == allocator else path for path in PLANNER.sources]
    isa = host_isa()
    rewriter = replaced_by(cached_program(sources, isa))
    first = control(STALE, isa, "unicorn", ())
    outcome = judge_attack(STALE, built(PLANNER, isa), rewriter, UNICORN, control=first)
    assert outcome.verdict == "succeeded"
    assert outcome.cause.detail.endswith(f"(case churn); {UNHARMED} (case at-once)")


@pytest.mark.full
@each_attack
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize(
    ("engine", "isa"),
    [("native", host_isa()), *((engine, isa) for engine in ("qemu", "unicorn") for isa in ISAS)],
    ids=str,
)
def test_the_table_holds_everywhere(engine, isa, level, attack):
    for defense in (*HEAPLESS, *OSCARS):
        spec = parse_defense(defense)
        trials = 3 if spec.randomizes else 1
        outcome = judged(attack, defense, isa, level, engine=engine, seed=2, trials=trials)
        if set(spec.needs_on(isa)) <= set(capabilities(find_engine(engine), isa)):
            assert_cell(attack, defense, outcome)
        else:
            assert outcome.verdict == "untestable"
