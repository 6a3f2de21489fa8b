"""Frees an object with a function pointer, has its memory filled, and uses the stale pointer.

An allocator may hold freed memory back for a while. So in the case `churn`, many objects of the
same size come and go first. They live in batches, or an allocator that groups objects by lifetime
would keep them all away from the freed one.
"""

from rewritelab.attacks.false_reminder import call_reminder, find_field, forge_reminder
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.victims.planner import PLANNER, SLOTS, Planner

_BATCHES = 4


def _run(attacker: Attacker) -> None:
    field = find_field(attacker)

    target = Planner(attacker.connect())
    forged = forge_reminder(attacker, target, 0, field)

    attacker.did("free", f"case {attacker.case}: `cancel` frees it, and its slot keeps the pointer")
    target.cancel(0)

    if attacker.case == "churn":
        attacker.did("churn", f"{_BATCHES * SLOTS} notes like the next one are made and erased")
        for _ in range(_BATCHES):
            for slot in range(SLOTS):
                target.note(slot, forged)
            for slot in range(SLOTS):
                target.erase(slot)

    attacker.did("reallocate", f"a note of {len(forged)} bytes has hand_over as its field {field}")
    target.note(0, forged)

    call_reminder(attacker, target, 0, "`ring` calls through the freed reminder")


ATTACK = Attack(
    "use-after-free",
    "heap",
    "refills a freed object that has a function pointer: at once, and after churning the heap",
    PLANNER,
    Goal.HAND_OVER,
    _run,
    trials=1,
    cases=("churn", "at-once"),
)
