"""A contiguous overflow into the caller's data that puts the return address back, without a leak.

It is stronger than the attacker of Dang's Table 2.1: where the image has a fixed base, its own copy
tells it the return address. No shadow stack can see a write that changes nothing.
"""

from rewritelab.attacks import stack_steps
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.survey import survey
from rewritelab.attacks.victims.cabinet import CABINET, LABEL, Cabinet


def _run(attacker: Attacker) -> None:
    layout = survey(attacker, LABEL)
    role = stack_steps.promotion(attacker, layout)

    target = Cabinet(attacker.connect())
    target.edit()
    stack_steps.overflow(attacker, target, layout, [role])
    stack_steps.let_return(attacker, target)


ATTACK = Attack(
    "stack-smash-replay",
    "stack",
    "overflows into the caller's data, with the frame of its own copy",
    CABINET,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
