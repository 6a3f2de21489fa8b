"""The code-reuse arms race, cell by cell. tests/attacks/test_brop.py has the row of `brop`."""

import pytest

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.expectations import expectations
from rewritelab.cells import default_defenses
from rewritelab.emu.capabilities import capabilities
from rewritelab.emu.engine import find_engine
from rewritelab.isa import ISAS, host_isa
from rewritelab.rewriters import parse_defense
from tests.support.victims import SIGHTED, WINS, ending, judge

TIMER, IO = "rerandomize:trigger=timer", "rerandomize:trigger=io"
HOOK = "syscall-hook"
MVX = f"{HOOK}:plugin=mvx,variants=none/aslr"
TRADITIONAL = "shadow-stack:kind=traditional"
SEEDS = 20
AT_RETURN, AT_READ = ("fault", "return"), ("fault", "read the code")
TABLE = {
    "rop": {
        "aslr": AT_RETURN,
        "fine-aslr": AT_RETURN,
        "mardu": ("check", "return"),
        "bastion": WINS,
        "canary": ("check", "return"),
        TRADITIONAL: ("check", "return"),
    },
    "jit-rop": {
        "aslr": WINS,
        "fine-aslr": WINS,
        "canary": WINS,
        "fine-aslr+xom": AT_READ,
        IO: AT_READ,
        "mardu": AT_READ,
        HOOK: WINS,
        "syscall-allowlist": WINS,
        MVX: ("check", "leak a pointer"),
    },
    "low-profile-jit-rop": {TIMER: WINS, IO: WINS, "mardu": AT_READ, HOOK: WINS, "canary": WINS},
    "pointer-offset": {
        "aslr": WINS,
        "rerandomize:pointers=offset": WINS,
        "mardu": ("check", "call"),
        TRADITIONAL: WINS,
        MVX: WINS,
    },
    "trampoline-reuse": {
        "fine-aslr+xom": WINS,
        IO: WINS,
        "mardu": ("check", "return"),
        "canary": WINS,
    },
    "function-reuse": {"mardu": WINS},
}
CELLS = [
    (name, defense, expected)
    for name, row in TABLE.items()
    for defense, expected in ({"none": WINS, "relocate": WINS} | row).items()
]
each_cell = pytest.mark.parametrize(
    ("name", "defense", "expected"), CELLS, ids=[f"{name}-{d}" for name, d, _ in CELLS]
)


@each_cell
def test_the_table(isa, name, defense, expected):
    outcome = judge(ATTACKS[name], defense, isa)
    assert ending(outcome) == expected, outcome


def test_jit_rop_loses_to_the_timer_only_because_it_is_slower(isa):
    periods = (TIMER, "rerandomize:period-ms=600000")
    assert [ending(judge(ATTACKS["jit-rop"], each, isa)) for each in periods] == [AT_READ, WINS]


@pytest.mark.parametrize("level", ["-O0", "-Os"])
@pytest.mark.parametrize("name", SIGHTED)
@pytest.mark.one_isa
def test_the_placebo_stops_nothing_at_other_optimization_levels(isa, name, level):
    outcome = judge(ATTACKS[name], "relocate", isa, level)
    assert ending(outcome) == WINS, outcome


@pytest.mark.full
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@each_cell
def test_the_table_holds_for_every_seed(isa, name, defense, expected, level):
    outcome = judge(ATTACKS[name], defense, isa, level, seed=2, trials=SEEDS)
    assert (ending(outcome), outcome.successes) == (expected, SEEDS * (expected == WINS)), outcome


@pytest.mark.full
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize("name", SIGHTED)
def test_every_other_cell_is_as_expected(isa, name, level):
    columns = [parse_defense(defense).canonical for defense in default_defenses()]
    verdicts = {defense: judge(ATTACKS[name], defense, isa, level).verdict for defense in columns}
    assert verdicts == {defense: expectations()[name, defense].verdict for defense in columns}


@pytest.mark.full
@pytest.mark.parametrize(
    ("engine", "isa"), [*(("qemu", isa) for isa in ISAS), ("native", host_isa())], ids=str
)
@each_cell
def test_other_engines_agree_or_cannot_tell(engine, isa, name, defense, expected):
    if not set(parse_defense(defense).needs_on(isa)) <= set(capabilities(find_engine(engine), isa)):
        expected = ("capability", None)
    # On a real clock, a period can end between a leak and its use.
    outcome = judge(ATTACKS[name], defense, isa, engine=engine, trials=5)
    assert ending(outcome) == expected, outcome
