"""The client side of doorman.c."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rewritelab.attacks.model import Channel, Victim

LONGEST_REPLY = 255

_LENGTH = struct.Struct("<H")


class Reply(NamedTuple):
    """A crash shows only as text that is missing."""

    text: bytes
    hung: bool = False


def visit(password: bytes, more: bytes = b"") -> bytes:
    """All that one connection says. The worker has no use for `more`, and leaves it unread."""
    return _LENGTH.pack(len(password)) + password + more


class Doorman:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def ask(self, visits: Sequence[bytes]) -> list[Reply]:
        """One connection for each, served in turn. Sending them together saves round trips."""
        self._channel.send(b"".join(_LENGTH.pack(len(said)) + said for said in visits))
        return [self._reply() for _ in visits]

    def quit(self) -> None:
        self._channel.send(_LENGTH.pack(0))

    def _reply(self) -> Reply:
        timed_out, size = self._channel.recv(2)
        return Reply(self._channel.recv(size), bool(timed_out))


def _benign_dialogue(channel: Channel) -> bool:
    doorman = Doorman(channel)
    replies = doorman.ask([visit(b"open sesame"), visit(b"x" * 32)])
    replies += doorman.ask([visit(b""), visit(b"open sesame")])
    doorman.quit()
    welcome, refusal = (
        Reply(start + b" to the reading room. Have a good day.\n")
        for start in (b"Welcome", b"No entry")
    )
    return replies == [welcome, refusal, refusal, welcome]


DOORMAN = Victim(
    "doorman",
    tuple(Path(__file__).with_name(name) for name in ("doorman.c", "forking.c", "transfer.c")),
    _benign_dialogue,
)
