"""The client side of notepad.c."""

from pathlib import Path

from rewritelab.attacks.model import Channel, Victim
from rewritelab.attacks.victims.stack_buffer import Reader, StackBuffer

NOTE_SIZE = 512

_EDIT_PROMPT = b"edit> "


class Notepad:
    """Each method waits for its prompt and then gives one command."""

    _PROMPT = b"notepad> "
    _SIZE = NOTE_SIZE

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def edit(self) -> None:
        self._command(self._PROMPT, b"edit\n")

    def read(self, offset: int, length: int) -> bytes:
        self._command(_EDIT_PROMPT, b"read %d %d\n" % (offset, length))
        return self._channel.recv(length)

    def write(self, offset: int, data: bytes) -> None:
        self._command(_EDIT_PROMPT, b"write %d %d\n" % (offset, len(data)) + data)

    def save(self) -> None:
        """Makes edit_note return."""
        self._command(_EDIT_PROMPT, b"save\n")

    def show(self) -> bytes:
        self._command(self._PROMPT, b"show\n")
        return self._channel.recv(self._SIZE)

    def quit(self) -> None:
        self._command(self._PROMPT, b"quit\n")
        self._channel.recvuntil(b"bye\n")

    def _command(self, prompt: bytes, text: bytes) -> None:
        self._channel.recvuntil(prompt)
        self._channel.send(text)


def _benign_dialogue(channel: Channel) -> bool:
    note = bytes(n % 251 for n in range(NOTE_SIZE))
    notepad = Notepad(channel)
    notepad.edit()
    notepad.write(0, note)
    notepad.save()
    notepad.edit()
    part = notepad.read(100, 50)
    notepad.write(NOTE_SIZE - 3, b"end")
    notepad.save()
    shown = notepad.show()
    notepad.quit()
    return (part, shown) == (note[100:150], note[:-3] + b"end")


def _open_draft(channel: Channel) -> Reader:
    notepad = Notepad(channel)
    notepad.edit()
    return notepad.read


def _erase_and_quit(channel: Channel, offset: int) -> None:
    notepad = Notepad(channel)
    notepad.edit()
    notepad.write(offset, bytes(8))
    notepad.save()
    notepad.quit()


DRAFT = StackBuffer("the draft", NOTE_SIZE, "edit_note", "serve", _open_draft, _erase_and_quit)

NOTEPAD = Victim(
    "notepad",
    tuple(Path(__file__).with_name(name) for name in ("notepad.c", "supervised.c", "io.c")),
    _benign_dialogue,
)
