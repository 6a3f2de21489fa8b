"""What an attack is, and all that it is given.

`Attacker` is the whole threat model: there is no way from it to the seed, the engine, the name of
the defense or the file that the target runs.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile

TOKEN_SIZE = 32
PRIVATE_FILE = "key"
"""The file of `Goal.EXPOSE`, among a victim's `files`."""


class AttackBroken(Exception):
    """The attack could not be prepared. That says nothing about the defense."""


class AttackStopped(Exception):
    """The target defeated a step, and the attack gives up. The judge finds the cause."""


class OutOfProbes(AttackStopped):
    """The budget is spent."""


class Goal(Enum):
    """A harmless effect that the judge watches for. Its token or file is new for each run."""

    HAND_OVER = "the victim's token arrived on its supervisor's descriptor"
    """One function of the victim does this, but no input leads to it."""
    RELAY = "a token that the victim never reads went from one descriptor to another"
    """No function does this: it takes two system calls, on descriptors unknown to the victim."""
    EXPOSE = "a sensitive call gave the victim's private file a mode that lets anyone read it"
    """No input leads to that. The file is empty, and in a folder that nobody else can enter."""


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
    """One that forks writes `worker died of signal N` to stderr for each worker that does."""

    name: str
    sources: tuple[Path, ...]
    benign_dialogue: Callable[[Channel], bool]
    """Uses every command as it is meant, up to the last; true if all the answers were right."""
    files: tuple[str, ...] = ()
    """If any, each run gets a working folder of its own with these, empty and private."""
    summary: str = ""


@dataclass(frozen=True)
class Step:
    name: str
    detail: str
    listing: tuple[str, ...] = ()
    """Disassembly or data that goes with it."""


@dataclass
class Probes:
    """Counts the guesses of an attack that may try again and again."""

    budget: int = 0
    spent: int = 0

    @property
    def left(self) -> int:
        return self.budget - self.spent

    def spend(self, count: int = 1) -> None:
        if count > self.left:
            raise OutOfProbes("the probes ran out")
        self.spent += count


@dataclass(frozen=True)
class Attacker:
    copy: ElfFile
    """The attacker's own copy of the program, from a separate run of the rewriter."""
    run_copy: Callable[[], AbstractContextManager[Channel]]
    connect: Callable[[], Channel]
    """Starts the target. The judge ends it, when the attack returns."""
    relay: Relay
    steps: list[Step] = field(default_factory=list)
    """If the attack is blocked, the last of them is the one that failed."""
    probes: Probes = field(default_factory=Probes)
    case: str = ""
    """Which of the attack's `cases` to carry out."""

    @property
    def isa(self) -> Isa:
        """All that a blind attack may know of the file."""
        return self.copy.isa

    def did(self, name: str, detail: str, listing: tuple[str, ...] = ()) -> None:
        self.steps.append(Step(name, detail, listing))

    @contextmanager
    def attempting(self, name: str) -> Iterator[None]:
        """Records the step as failed, if the target dies or the attack gives up within it."""
        try:
            yield
        except (EOFError, AttackStopped) as failure:
            why = failure if isinstance(failure, AttackStopped) else "the target stopped answering"
            self.did(name, f"failed: {why}")
            raise


@dataclass(frozen=True)
class Attack:
    name: str
    family: str
    summary: str
    victim: Victim
    goal: Goal
    run: Callable[[Attacker], None]
    """Returns nothing: only the judge says whether it worked."""
    blind: bool = False
    """It gets no copy of the program: to read or run one is an `error`."""
    budget: int = 0
    """The probes that it may spend in one trial."""
    trials: int = 3
    """Its trials against a defense that randomizes, unless the user asks for another number."""
    cases: tuple[str, ...] = ()
    """Ways to the goal, each tried on a target of its own. A defense must stop them all."""
