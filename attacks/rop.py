"""Return-oriented programming, with gadgets from the attacker's own copy of the file.

It reads nothing from the target, so it needs the target's function bodies to be where the copy's
were.
"""

from rewritelab.attacks import relay
from rewritelab.attacks.model import Attack, Attacker, Goal
from rewritelab.attacks.survey import survey
from rewritelab.attacks.victims.notepad import NOTEPAD, Notepad
from rewritelab.attacks.walk import Code


def _run(attacker: Attacker) -> None:
    layout = survey(attacker)
    code = Code(attacker.copy, layout.base)

    starts = relay.flow_of(code, layout).starts(relay.in_bodies(layout))
    chain = relay.relay_chain(attacker, code, starts, layout.span("saved_note"))
    relay.report_chain(attacker, "find gadgets", chain, layout)
    gap = relay.return_gap(code, layout, layout.owner)

    target = Notepad(attacker.connect())
    target.edit()
    relay.deliver(attacker, target, chain, layout, gap)


ATTACK = Attack(
    "rop",
    "code reuse",
    "chains gadgets found in its own copy of the file",
    NOTEPAD,
    Goal.RELAY,
    _run,
    trials=1,
)
