"""A contiguous overflow into the caller's data, which writes back all that it read on the way."""

from rewritelab.attacks import stack_steps
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.survey import survey
from rewritelab.attacks.victims.cabinet import CABINET, LABEL, Cabinet


def _run(attacker: Attacker) -> None:
    layout = survey(attacker, LABEL)
    role = stack_steps.promotion(attacker, layout)

    target = Cabinet(attacker.connect())
    target.edit()
    frame = stack_steps.leak_frame(attacker, target, layout, role.slot)
    stack_steps.overflow(attacker, target, layout, [role], frame)
    stack_steps.let_return(attacker, target)


ATTACK = Attack(
    "stack-smash-leak-data",
    "stack",
    "reads the frame, then overflows a buffer into the caller's data",
    CABINET,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
