"""A contiguous overflow through the return address, into a local variable of the caller.

As in Dang's §2.5.2, an attacker without a leak cannot put the return address back. So this one
leaves what its own copy says of that word unused, and picks a place that keeps the victim going.
"""

from rewritelab.attacks import stack_steps
from rewritelab.attacks.anatomy import Image
from rewritelab.attacks.flow import explore
from rewritelab.attacks.model import Attack, AttackBroken, Attacker, Goal
from rewritelab.attacks.survey import survey
from rewritelab.attacks.victims.cabinet import CABINET, LABEL, Cabinet
from rewritelab.attacks.walk import Code


def _run(attacker: Attacker) -> None:
    layout = survey(attacker, LABEL)
    role = stack_steps.promotion(attacker, layout)
    site = _after_show(layout)
    attacker.did(
        "choose a return address",
        f"{layout.describe(site)} follows the call of show_label, and leads back into the loop",
    )

    target = Cabinet(attacker.connect())
    target.edit()
    stack_steps.overflow(attacker, target, layout, [stack_steps.return_to(layout, site), role])
    stack_steps.let_return(attacker, target)


def _after_show(image: Image) -> int:
    flow = explore(Code(image.elf, image.base), [image.address(LABEL.caller)])
    for call in flow.callees:
        callee = flow.callees[call]
        while not (function := image.function_at(callee)) and flow.successors.get(callee):
            callee = flow.successors[callee][0]  # through a stub
        if function and function.name == "show_label":
            return flow.links[call]
    raise AttackBroken("found no call of show_label in its own copy")


ATTACK = Attack(
    "stack-smash-data",
    "stack",
    "overflows a buffer through the return address, into the caller's data",
    CABINET,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
