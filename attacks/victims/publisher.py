"""The client side of publisher.c."""

import struct
from pathlib import Path

from rewritelab.attacks.model import PRIVATE_FILE, Channel, Victim

PRIVATE, PUBLIC = 0o600, 0o644
FIRST_PAGE = b"index"
CONTEXT = struct.Struct("<16sII")
"""The chosen page's path, the key's flags, and its descriptor."""
VARIABLE = struct.Struct("<3Q")
"""A row of the table of handlers: the handler, and its two arguments."""

_MAIN_PROMPT = b"publisher> "
_EDIT_PROMPT = b"edit> "
_SOURCES = ("publisher.c", "publisher_files.c", "publisher_variables.c", "wrappers.c", "io.c")


class Publisher:
    """Each method waits for its prompt and then gives one command."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def tell(self, command: str) -> None:
        self._command(_MAIN_PROMPT, f"{command}\n".encode())

    def ask(self, command: str) -> bytes:
        """For a command that answers with a line."""
        self.tell(command)
        return self._channel.recvuntil(b"\n").strip()

    def edit(self) -> None:
        self.tell("edit")

    def read(self, offset: int, length: int) -> bytes:
        self._command(_EDIT_PROMPT, b"read %d %d\n" % (offset, length))
        return self._channel.recv(length)

    def write(self, offset: int, data: bytes) -> None:
        self._command(_EDIT_PROMPT, b"write %d %d\n" % (offset, len(data)) + data)

    def save(self) -> None:
        """Makes edit_draft return."""
        self._command(_EDIT_PROMPT, b"save\n")

    def quit_unasked(self) -> None:
        """Waits for nothing, since a victim with a damaged frame may never prompt again."""
        self._channel.send(b"quit\n")

    def quit(self) -> None:
        self.tell("quit")
        self._channel.recvuntil(b"bye\n")

    def _command(self, prompt: bytes, text: bytes) -> None:
        self._channel.recvuntil(prompt)
        self._channel.send(text)


def _benign_dialogue(channel: Channel) -> bool:
    publisher = Publisher(channel)
    publisher.edit()
    publisher.write(0, b"two\nlines\n")
    part = publisher.read(4, 5)
    publisher.save()
    answers = [publisher.ask(command) for command in ("get 0", "get 1", "name")]
    results = [publisher.ask("publish"), publisher.ask("protect")]
    for choice, use in (("page news", "publish"), ("freeze", "protect"), ("thaw", "protect")):
        publisher.tell(choice)
        results.append(publisher.ask(use))
    publisher.quit()
    return [part, *answers] == [b"lines", b"10", b"2", b"publisher"] and set(results) == {b"done"}


PUBLISHER = Victim(
    "publisher",
    tuple(Path(__file__).with_name(name) for name in _SOURCES),
    _benign_dialogue,
    files=(PRIVATE_FILE, FIRST_PAGE.decode(), "news"),
)
