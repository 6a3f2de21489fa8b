"""What an attack is, and all that it is given.

`Attacker` is the whole threat model: there is no way from it to the seed, the engine, the name of
the defense or the file that the target runs.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from rewritelab.isa.elf import ElfFile

TOKEN_SIZE = 32


class AttackBroken(Exception):
    """The attack could not be prepared. That says nothing about the defense."""


class Goal(Enum):
    """A harmless effect that the judge watches for. Its token is new for each run."""

    HAND_OVER = "the victim's token arrived on its supervisor's descriptor"
    """One function of the victim does this, but no input leads to it."""
    RELAY = "a token that the victim never reads went from one descriptor to another"
    """No function does this: it takes two system calls, on descriptors unknown to the victim."""


class Relay(NamedTuple):
    """The descriptors of `Goal.RELAY`, which the victim inherits."""

    source: int
    sink: int


@dataclass(frozen=True)
class Channel:
    """A running victim's stdin and stdout. Receiving raises EOFError once it has died."""

    send: Callable[[bytes], None]
    recv: Callable[[int], bytes]
    recvuntil: Callable[[bytes], bytes]


@dataclass(frozen=True)
class Victim:
    name: str
    sources: tuple[Path, ...]
    benign_dialogue: Callable[[Channel], bool]
    """Uses every command as it is meant, up to the last; true if all the answers were right."""


@dataclass(frozen=True)
class Step:
    name: str
    detail: str
    listing: tuple[str, ...] = ()
    """Disassembly or data that goes with it."""


@dataclass(frozen=True)
class Attacker:
    copy: ElfFile
    """The attacker's own copy of the program, from a separate run of the rewriter."""
    run_copy: Callable[[], AbstractContextManager[Channel]]
    connect: Callable[[], Channel]
    """Starts the target. The judge ends it, when the attack returns."""
    relay: Relay
    steps: list[Step] = field(default_factory=list)

    def did(self, name: str, detail: str, listing: tuple[str, ...] = ()) -> None:
        self.steps.append(Step(name, detail, listing))


@dataclass(frozen=True)
class Attack:
    name: str
    family: str
    summary: str
    victim: Victim
    goal: Goal
    run: Callable[[Attacker], None]
    """Returns nothing: only the judge says whether it worked."""
