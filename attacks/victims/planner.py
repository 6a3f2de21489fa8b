"""The client side of planner.c."""

from pathlib import Path

from rewritelab.attacks.model import AttackStopped, Channel, Victim

SLOTS = 16
FIELDS = 3

_PROMPT = b"planner> "


class Planner:
    """Each method waits for the next prompt, so a command that kills the victim is what fails."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        channel.recvuntil(_PROMPT)

    def remind(self, slot: int, day: int = 1, hour: int = 0, minute: int = 0) -> None:
        self._ask(b"remind %d %d %d %d\n" % (slot, day, hour, minute))

    def when(self, slot: int, field: int) -> int:
        try:
            return int(self._ask(b"when %d %d\n" % (slot, field)))
        except ValueError:
            raise AttackStopped("the answer is not a number") from None

    def ring(self, slot: int) -> bytes:
        return self._ask(b"ring %d\n" % slot)

    def cancel(self, slot: int) -> None:
        self._ask(b"cancel %d\n" % slot)

    def note(self, slot: int, text: bytes) -> None:
        self._ask(b"note %d %d\n%b" % (slot, len(text), text))

    def show(self, slot: int) -> bytes:
        return self._ask(b"show %d\n" % slot)

    def erase(self, slot: int) -> None:
        self._ask(b"erase %d\n" % slot)

    def quit(self) -> None:
        self._channel.send(b"quit\n")
        self._channel.recvuntil(b"bye\n")

    def _ask(self, command: bytes) -> bytes:
        self._channel.send(command)
        return self._channel.recvuntil(_PROMPT).removesuffix(_PROMPT)


def _benign_dialogue(channel: Channel) -> bool:
    """Frees objects of both kinds, and makes others that may take their places."""
    short, long = b"water the plants, twice", b"buy more paper; " * 10
    planner = Planner(channel)
    planner.remind(0, 5)
    planner.remind(SLOTS - 1, 24, 18, 30)
    planner.cancel(0)
    planner.note(0, short)
    planner.note(1, short.upper())
    planner.erase(1)
    planner.remind(0, 7)
    planner.note(1, long)
    times = [planner.when(SLOTS - 1, field) for field in range(FIELDS)]
    texts = [planner.ring(0), planner.ring(SLOTS - 1), planner.show(0), planner.show(1)]
    planner.quit()
    return (times, texts) == ([24, 18, 30], [b"due on day 7\n", b"due on day 24\n", short, long])


PLANNER = Victim(
    "planner",
    tuple(
        Path(__file__).with_name(name)
        for name in ("planner.c", "allocator.c", "supervised.c", "io.c")
    ),
    _benign_dialogue,
)
