"""The client side of cabinet.c."""

from pathlib import Path

from rewritelab.attacks.model import Channel, Victim
from rewritelab.attacks.victims.notepad import Notepad, draft_of

GUEST, OWNER = 0x47554553, 0x4F574E52
"""The values of `role`, a local variable of serve."""

_LABEL_SIZE = 64


class Cabinet(Notepad):
    _PROMPT = b"cabinet> "
    _SIZE = _LABEL_SIZE

    def open(self, size: int = 0) -> None:
        self._command(self._PROMPT, b"open %d\n" % size)

    def archive(self, room: int, size: int = 0) -> None:
        self._command(self._PROMPT, b"archive %d %d\n" % (room, size))

    def close(self) -> None:
        """Makes open_folder return."""
        self._command(self._PROMPT, b"close\n")

    def leave_unasked(self, folders: int) -> None:
        """Waits for nothing, since a victim with a damaged frame may never prompt again."""
        self._channel.send(b"close\n" * folders + b"quit\n")


def _benign_dialogue(channel: Channel) -> bool:
    label = bytes(range(_LABEL_SIZE))
    cabinet = Cabinet(channel)
    cabinet.open(100)
    cabinet.open()
    cabinet.edit()
    cabinet.write(0, label)
    cabinet.save()
    cabinet.close()
    cabinet.close()
    cabinet.archive(5000, 7)
    cabinet.edit()
    part = cabinet.read(10, 20)
    cabinet.save()
    cabinet.close()
    cabinet.edit()
    cabinet.save()
    shown = cabinet.show()
    cabinet.quit()
    return (part, shown) == (label[10:30], label)


LABEL = draft_of(Cabinet, _LABEL_SIZE, "edit_label")

CABINET = Victim(
    "cabinet",
    tuple(Path(__file__).with_name(name) for name in ("cabinet.c", "supervised.c", "io.c")),
    _benign_dialogue,
)
