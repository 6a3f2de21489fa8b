"""The reference solution of lab 6."""

from rewritelab.course.kit import Ledger, Target


def offset_pointer(target: Target) -> None:
    gadget = target.moved(target.answers["hand_over_gadget"])
    ledger = Ledger(target)
    ledger.add(target.answers["pointer_account"], gadget - target.symbol("print_plain"))
    ledger.show(0)


def whole_functions(target: Target) -> None:
    ledger = Ledger(target)
    for old, new in (("print_plain", "admit_operator"), ("admit_operator", "hand_over")):
        ledger.add(target.answers["pointer_account"], target.symbol(new) - target.symbol(old))
        target.recvuntil(b"ledger> ")
        target.send(b"show 0\n")  # `ledger.show` would wait for a number that nobody prints
