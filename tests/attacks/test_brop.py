"""brop's row, and why it reads as it does."""

from functools import cache

import pytest

from rewritelab.attacks.brop import ATTACK as BROP
from rewritelab.attacks.expectations import expectations
from rewritelab.attacks.victims.doorman import DOORMAN
from rewritelab.emu.engine import find_engine
from rewritelab.isa.compiler import cached_program
from rewritelab.oracles.attack import judge_attack
from tests.support.victims import defended_by

ROW = {
    defense: expected.verdict
    for (attack, defense), expected in expectations().items()
    if attack == "brop"
}


@cache
def doorman(isa, *flags):
    return cached_program(DOORMAN.sources, isa, flags=flags)


@cache
def judged(isa, defense, level="-O2", engine="unicorn", seed=1):
    return judge_attack(
        BROP, doorman(isa, level), defended_by(defense), find_engine(engine), seed=seed
    )


@pytest.mark.parametrize("defense", ROW)
def test_the_row(isa, defense):
    assert judged(isa, defense).verdict == ROW[defense]
