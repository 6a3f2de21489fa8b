"""Builds the toy victim, and stands in for rewriters whose effect is known."""

import shutil
from functools import cache

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.victims.notepad import NOTEPAD
from rewritelab.cells import defender
from rewritelab.emu.engine import find_engine
from rewritelab.isa.compiler import cached_program
from rewritelab.oracles.attack import judge_attack
from rewritelab.rewriters import parse_defense, rewrite

WINS = ("goal", None)
"""The `ending` of an attack that succeeded."""
SIGHTED = [name for name, attack in ATTACKS.items() if not attack.blind]
"""The attacks that have a copy of their victim, and take no time to speak of."""


@cache
def built(victim, isa, *flags):
    return cached_program(victim.sources, isa, flags=flags)


def notepad(isa, *flags):
    return built(NOTEPAD, isa, *flags)


def defended_by(defense):
    return lambda program, output: rewrite(program, defense, output)


def replaced_by(replacement):
    """A rewriter that ignores its input."""
    return lambda program, output: shutil.copy(replacement, output)


def judge(attack, defense, isa, *flags, engine="unicorn", **options):
    victim, spec = built(attack.victim, isa, *flags), parse_defense(defense)
    rewriter, copier = (
        defender(each, attack.victim, isa, flags) for each in (spec, spec.without_followers)
    )
    options |= {"needs": spec.needs_on(isa), "copier": copier}
    return judge_attack(attack, victim, rewriter, find_engine(engine), **options)


def ending(outcome):
    return outcome.cause.kind, outcome.failed_step
