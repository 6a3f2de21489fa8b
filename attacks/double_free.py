"""Frees one block twice, so that the allocator gives it to two objects.

One of them has a function pointer, and the other holds the attacker's bytes. Nothing is read or
written through a stale pointer: both objects are live.
"""

from rewritelab.attacks.false_reminder import call_reminder, find_field, forge_reminder
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.victims.planner import PLANNER, Planner


def _run(attacker: Attacker) -> None:
    field = find_field(attacker)

    target = Planner(attacker.connect())
    forged = forge_reminder(attacker, target, 0, field)

    attacker.did("free", f"a note of {len(forged)} bytes, as large as a reminder, is erased")
    target.note(0, bytes(len(forged)))
    target.erase(0)

    attacker.did("free again", "a second `erase` puts its block on the free list once more")
    target.erase(0)

    attacker.did("overlap", f"a reminder gets the block, and then a note that sets field {field}")
    target.remind(1)
    target.note(1, forged)

    call_reminder(attacker, target, 1, "`ring` calls through the live reminder")


ATTACK = Attack(
    "double-free",
    "heap",
    "frees a block twice, so that its own bytes overlap a live function pointer",
    PLANNER,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
