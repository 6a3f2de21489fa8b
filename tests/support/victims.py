"""Builds the toy victim, and stands in for rewriters whose effect is known."""

import shutil
from functools import cache

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.victims.notepad import NOTEPAD
from rewritelab.isa.compiler import cached_program
from rewritelab.rewriters import rewrite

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
