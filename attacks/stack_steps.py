"""The steps that the stack attacks share: the two kinds of write, and the leak of a frame."""

from collections.abc import Sequence
from typing import NamedTuple

from rewritelab.attacks.model import AttackBroken, Attacker
from rewritelab.attacks.survey import WORD, Layout
from rewritelab.attacks.victims.cabinet import GUEST, OWNER
from rewritelab.attacks.victims.notepad import Notepad


class Change(NamedTuple):
    slot: int
    value: int
    meaning: str

    def __str__(self) -> str:
        return f"{self.value:#x} ({self.meaning}) at offset {self.slot}"


def return_to(layout: Layout, address: int) -> Change:
    return Change(layout.return_slot, address, layout.describe(address))


def promotion(attacker: Attacker, layout: Layout) -> Change:
    """Makes the cabinet take its guest for its owner."""
    for slot in reversed(range(layout.return_slot, layout.anchor_slot, WORD.size)):
        if layout.word(slot) == GUEST:
            distance = slot - layout.return_slot
            attacker.did("find the role", f"serve keeps it {distance} bytes above that address")
            return Change(slot, OWNER, "the owner's role")
    raise AttackBroken("found no role above the return address in its own copy")


def leak_frame(attacker: Attacker, target: Notepad, layout: Layout, last_slot: int) -> bytes:
    """From the end of the buffer on."""
    with attacker.attempting("leak the frame"):
        frame = target.read(layout.buffer_size, last_slot + WORD.size - layout.buffer_size)
    attacker.did(
        "leak the frame",
        f"the {len(frame)} bytes above the draft, with the return address and any canary",
    )
    return frame


def overflow(
    attacker: Attacker,
    target: Notepad,
    layout: Layout,
    changes: Sequence[Change],
    leaked: bytes = b"",
) -> None:
    """The one write of a contiguous attack: from the start of the buffer to the last change."""
    end = max(change.slot for change in changes) + WORD.size
    payload = bytearray(b"A" * layout.buffer_size + (leaked or layout.stack))[:end]
    for change in changes:
        WORD.pack_into(payload, change.slot, change.value)
    target.write(0, bytes(payload))
    origin = "as leaked" if leaked else "of its own copy"
    attacker.did(
        "overflow the draft",
        f"one write of {end} bytes: filler, then the frame {origin}, "
        f"but for {' and '.join(map(str, changes))}",
    )


def write(attacker: Attacker, target: Notepad, step: str, changes: Sequence[Change]) -> None:
    """The writes of an arbitrary attack: one for each word."""
    with attacker.attempting(step):
        for change in changes:
            target.write(change.slot, WORD.pack(change.value))
    attacker.did(step, ", and ".join(f"one write of {change}" for change in changes))


def let_return(attacker: Attacker, target: Notepad) -> None:
    attacker.did("return", "`save` makes the draft's function return")
    target.save()
    target.quit()
