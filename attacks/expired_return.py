"""Returns once more from a call that has already returned (Dang, §2.5.1).

The call's frame lies so deep that nothing has written over it since, or over its entry in a
parallel shadow stack. A changed frame pointer leads there.
"""

from rewritelab.attacks import frame_pointer
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.victims.cabinet import CABINET, Cabinet

_ROOM = 1 << 15
"""Asked of the archive: more stack than later calls and signal handlers will use."""


def _run(attacker: Attacker) -> None:
    expired = frame_pointer.saved(attacker, lambda copy: copy.archive(_ROOM), "the closed folder's")

    target = Cabinet(attacker.connect())
    target.archive(_ROOM)
    target.close()
    attacker.did("leave a frame behind", "it opens a folder deep in the archive, and closes it")
    target.open()
    target.open()
    frame_pointer.pivot(attacker, target, expired)


ATTACK = Attack(
    "expired-return",
    "stack",
    "returns through the frame of a call that has returned",
    CABINET,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
