"""Points a function pointer at another whole function.

A function's entry is a value that the program may hold, so no defense that keeps pointers valid
can tell this one from a rightful one.
"""

from rewritelab.attacks.anatomy import Image
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.print_pointer import PRINTER, call_pointer, find_pointer
from rewritelab.attacks.relay import first_instructions, listing
from rewritelab.attacks.victims.ledger import LEDGER, Ledger

_SHOWN = 8


def _run(attacker: Attacker) -> None:
    account = find_pointer(attacker)

    target = Ledger(attacker.connect())
    with attacker.attempting("leak the pointer"):
        pointer = target.balance(account)
    image = Image(attacker.copy, pointer - Image(attacker.copy, 0).address(PRINTER))
    attacker.did("leak the pointer", f"it is {pointer:#x}, so the base is {image.base:#x}")

    destination = image.address("hand_over")
    target.add(account, destination - pointer)
    attacker.did(
        "replace the pointer",
        f"it becomes {destination:#x}, the entry of hand_over, which its own copy shows as",
        listing(first_instructions(image, destination, _SHOWN), image),
    )

    call_pointer(attacker, target)


ATTACK = Attack(
    "function-reuse",
    "code reuse",
    "redirects a function pointer to another whole function",
    LEDGER,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
