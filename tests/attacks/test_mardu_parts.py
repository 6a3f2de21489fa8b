"""Taking any one part from `mardu` lets something through that the whole of it stops.

tests/attacks/test_brop.py does the same for re-randomization.
"""

from dataclasses import replace

from rewritelab.attacks import ATTACKS, relay
from rewritelab.attacks.anatomy import Image
from rewritelab.attacks.model import AttackBroken
from rewritelab.attacks.print_pointer import PRINTER, call_pointer, find_pointer
from rewritelab.attacks.symbolic import Machine, Stack
from rewritelab.attacks.victims.ledger import Ledger
from rewritelab.attacks.walk import Code, walk
from tests.support.victims import WINS, ending, judge


def endings(attack, isa, *defenses):
    return [ending(judge(attack, defense, isa)) for defense in defenses]


def test_without_execute_only_memory_the_code_can_be_read(isa):
    """`mardu` alone stops this script at its first step, as the table has it."""
    assert endings(ATTACKS["low-profile-jit-rop"], isa, "mardu:xom=off") == [("check", "return")]


def test_execute_only_memory_is_all_that_stops_jit_rop_once_returns_are_unchecked(isa):
    defenses = ("mardu:shadow-stack=off", "mardu:shadow-stack=off,xom=off")
    assert endings(ATTACKS["jit-rop"], isa, *defenses) == [("fault", "read the code"), WINS]


def test_without_the_shadow_stack_return_sites_can_be_chained(isa):
    defenses = ("mardu", "mardu:shadow-stack=off")
    assert endings(ATTACKS["trampoline-reuse"], isa, *defenses) == [("check", "return"), WINS]


def call_into_the_middle_of_main(attacker):
    """Points the ledger's pointer at a part of main that stays in place and calls hand_over."""
    account = find_pointer(attacker)
    image = Image(attacker.copy, 0)
    code, goal = Code(attacker.copy, 0), image.function_at(image.address("hand_over"))
    # The pointer is called with an empty account's balance.
    machine = Machine(
        {code.isa.stack_pointer: Stack(0), code.isa.argument_registers[0]: 0}, range(0)
    )

    def arrived(_, address):
        return address in goal.place or address in goal.body

    for start in sorted(relay.flow_of(code, image).successors):
        stops = walk(code, machine, start, guesses=0, steps=20, until=arrived)
        if start in image.span("main")[1:] and any(stop.target is None for stop in stops):
            target = Ledger(attacker.connect())
            target.add(account, start - image.address(PRINTER))
            return call_pointer(attacker, target)
    raise AttackBroken("no part of main leads to hand_over")


def test_without_the_entry_check_a_pointer_can_enter_the_middle_of_a_function(isa):
    attack = replace(ATTACKS["pointer-offset"], run=call_into_the_middle_of_main)
    assert endings(attack, isa, "mardu", "mardu:entry-check=off") == [("check", "call"), WINS]
