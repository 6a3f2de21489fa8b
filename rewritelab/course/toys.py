"""The course's victims, and how one student's copy differs from the next one's."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from rewritelab.attacks.model import Channel, Victim
from rewritelab.attacks.victims.doorman import DOORMAN, Doorman, Reply, visit
from rewritelab.attacks.victims.ledger import LEDGER
from rewritelab.attacks.victims.notepad import NOTEPAD, Notepad
from rewritelab.attacks.victims.publisher import PUBLISHER

_OWN = Path(__file__).with_name("victims")
_SHARED = NOTEPAD.sources[0].parent
_PADDING = """\
// Unused bytes, which put the functions of each student's victim at addresses of their own.
__attribute__((used, retain)) static const char pages[{size}] = {{1}};
__attribute__((used, retain)) static void padding(void) {{
  __asm__(".rept {count}\\nnop\\n.endr");
}}
"""


@dataclass(frozen=True)
class Toy:
    victim: Victim
    constant: str
    """The one in its first source that differs between students."""
    values: range
    caller: str = ""
    """If it has a buffer on the stack: the function to which that buffer's frame returns."""
    overflow: Callable[[Channel, int], None] | None = None
    """Writes that many bytes from the buffer's start on."""


@dataclass(frozen=True)
class Variant:
    size: int
    """The value of the toy's `constant`."""
    files: dict[str, str]
    """By name. The C files stand in the order in which they are linked."""


def variant_of(toy: Toy, lab: int, student: str) -> Variant:
    """Students' answers rest on this, so it must give the same in every release."""
    # Python promises the sequence of `random` alone, and not that of `choice`.
    draw = random.Random(f"{lab} {student}").random
    size = toy.values[int(draw() * len(toy.values))]
    padding = _PADDING.format(size=1 + 4096 * int(draw() * 8), count=16 * int(draw() * 128))
    files = {"padding.c": padding}
    waiting = list(toy.victim.sources)
    for path in waiting:
        text = path.read_text().replace('"../../isa/freestanding.h"', "<freestanding.h>")
        files[path.name] = re.sub(rf"\b{toy.constant} = \d+", f"{toy.constant} = {size}", text)
        for name in re.findall(r'#include "(\w+\.h)"', text):
            header = _OWN / name if (_OWN / name).exists() else _SHARED / name
            if header.exists() and header not in waiting:
                waiting.append(header)
    return Variant(size, files)


def _for_operator(victim: Victim, errand: str) -> Victim:
    first = victim.sources[0]
    sources = (first, _OWN / errand, _OWN / "operator.c", _SHARED / "io.c")
    return replace(victim, sources=sources)


def _overflow_draft(channel: Channel, size: int) -> None:
    notepad = Notepad(channel)
    notepad.edit()
    notepad.write(0, b"A" * size)


def _overflow_password(channel: Channel, size: int) -> None:
    Doorman(channel).ask([visit(b"A" * size)])


def _visit_the_gate(channel: Channel) -> bool:
    gate = Doorman(channel)
    replies = gate.ask([visit(b"open sesame"), visit(b"")])
    gate.quit()
    return replies == [Reply(b"no entry\n")] * 2


_GATE = Victim("gate", (_OWN / "gate.c",), _visit_the_gate)
_GATE = _for_operator(_GATE, "one_step.c")

NOTES = Toy(NOTEPAD, "NOTE_SIZE", range(512, 1536, 16), "serve", _overflow_draft)
LETTERS = replace(NOTES, victim=_for_operator(NOTEPAD, "two_steps.c"))
GATE = Toy(
    replace(_GATE, sources=(*_GATE.sources, *DOORMAN.sources[1:])),
    "PASSWORD_SIZE",
    range(32, 1056, 16),
    "answer",
    _overflow_password,
)
ACCOUNTS = Toy(_for_operator(LEDGER, "one_step.c"), "ACCOUNTS", range(8, 72))
PAGES = Toy(PUBLISHER, "DRAFT_SIZE", range(256, 1280, 16))
