"""Makes an inner call return as an outer one that is still live (Dang, §2.5.1).

No return address changes. A parallel shadow stack follows the stack pointer, so it looks at the
outer call's entry and finds it right. The rest of the outer call never runs.
"""

from rewritelab.attacks import frame_pointer
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.victims.cabinet import CABINET, Cabinet


def _run(attacker: Attacker) -> None:
    outer = frame_pointer.saved(attacker, Cabinet.open, "the outer folder's")

    target = Cabinet(attacker.connect())
    target.open()
    target.open()
    attacker.did("open two folders", "the outer one has the frame that its own copy showed")
    frame_pointer.pivot(attacker, target, outer)


ATTACK = Attack(
    "stack-pivot",
    "stack",
    "returns through an outer live frame, by a changed frame pointer",
    CABINET,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
