"""The client side of notepad.c."""

from pathlib import Path

from rewritelab.attacks.model import Channel, Victim
from rewritelab.attacks.victims.editor import Editor
from rewritelab.attacks.victims.stack_buffer import Reader, StackBuffer

NOTE_SIZE = 512


class Notepad(Editor):
    _PROMPT = b"notepad> "
    _SIZE = NOTE_SIZE

    def show(self) -> bytes:
        self._command(self._PROMPT, b"show\n")
        return self._channel.recv(self._SIZE)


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


def draft_of(client: type[Notepad], size: int, owner: str) -> StackBuffer:
    def open_draft(channel: Channel) -> Reader:
        notepad = client(channel)
        notepad.edit()
        return notepad.read

    def erase_and_quit(channel: Channel, offset: int) -> None:
        notepad = client(channel)
        notepad.edit()
        notepad.write(offset, bytes(8))
        notepad.save()
        notepad.quit()

    return StackBuffer("the draft", size, owner, "serve", open_draft, erase_and_quit)


DRAFT = draft_of(Notepad, NOTE_SIZE, "edit_note")

NOTEPAD = Victim(
    "notepad",
    tuple(Path(__file__).with_name(name) for name in ("notepad.c", "supervised.c", "io.c")),
    _benign_dialogue,
)
