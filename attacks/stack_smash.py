"""A contiguous overflow: the classic stack smash, without a leak.

What lies on its way gets the values that it had in the attacker's own copy. That keeps the saved
registers whole, so a crash is never taken for a defense's doing; for a canary it is a wrong guess.
"""

from rewritelab.attacks import stack_steps
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.survey import survey
from rewritelab.attacks.victims.notepad import NOTEPAD, Notepad


def _run(attacker: Attacker) -> None:
    layout = survey(attacker)

    target = Notepad(attacker.connect())
    target.edit()
    changes = [stack_steps.return_to(layout, layout.address("hand_over"))]
    stack_steps.overflow(attacker, target, layout, changes)
    stack_steps.let_return(attacker, target)


ATTACK = Attack(
    "stack-smash",
    "stack",
    "overflows a buffer up to the return address",
    NOTEPAD,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
