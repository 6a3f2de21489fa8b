"""An arbitrary write to a local variable of the caller, after reading it.

Nothing has to be forged, so all that the leak adds is to know that the aim is right.
"""

from rewritelab.attacks import stack_steps
from rewritelab.attacks.model import Attack, Attacker, AttackStopped, Goal
from rewritelab.attacks.survey import WORD, survey
from rewritelab.attacks.victims.cabinet import CABINET, GUEST, LABEL, Cabinet


def _run(attacker: Attacker) -> None:
    role = stack_steps.promotion(attacker, survey(attacker, LABEL))

    target = Cabinet(attacker.connect())
    target.edit()
    with attacker.attempting("leak the role"):
        if target.read(role.slot, WORD.size) != WORD.pack(GUEST):
            raise AttackStopped("the role is not where its own copy has it")
    attacker.did("leak the role", "it is a guest's, and in the same place in the target")
    stack_steps.write(attacker, target, "replace the role", [role])
    stack_steps.let_return(attacker, target)


ATTACK = Attack(
    "return-overwrite-leak-data",
    "stack",
    "reads the caller's data, then writes over it alone",
    CABINET,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
