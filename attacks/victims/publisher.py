"""The client side of publisher.c."""

import struct
from pathlib import Path

from rewritelab.attacks.model import PRIVATE_FILE, Channel, Victim
from rewritelab.attacks.victims.editor import Editor

PRIVATE, PUBLIC = 0o600, 0o644
FIRST_PAGE = b"index"
CONTEXT = struct.Struct("<16sII")
"""The chosen page's path, the key's flags, and its descriptor."""
VARIABLE = struct.Struct("<3Q")
"""A row of the table of handlers: the handler, and its two arguments."""

_SOURCES = ("publisher.c", "publisher_files.c", "publisher_variables.c", "wrappers.c", "io.c")


class Publisher(Editor):
    _PROMPT = b"publisher> "

    def tell(self, command: str) -> None:
        self._command(self._PROMPT, f"{command}\n".encode())

    def ask(self, command: str) -> bytes:
        """For a command that answers with a line."""
        self.tell(command)
        return self._channel.recvuntil(b"\n").strip()

    def quit_unasked(self) -> None:
        """Waits for nothing, since a victim with a damaged frame may never prompt again."""
        self._channel.send(b"quit\n")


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
