"""Builds the toy victim, and stands in for rewriters whose effect is known."""

import shutil
from functools import cache

from rewritelab.attacks.victims.notepad import NOTEPAD
from rewritelab.isa.compiler import cached_program
from rewritelab.rewriters import rewrite


@cache
def notepad(isa, *flags):
    return cached_program(NOTEPAD.sources, isa, flags=flags)


def defended_by(defense):
    return lambda program, output: rewrite(program, defense, output)


def replaced_by(replacement):
    """A rewriter that ignores its input."""
    return lambda program, output: shutil.copy(replacement, output)
