"""The client side of the `edit` command, which several victims have."""

from rewritelab.attacks.model import Channel

_EDIT_PROMPT = b"edit> "


class Editor:
    """Each method waits for its prompt and then gives one command."""

    _PROMPT: bytes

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
        """Makes the editing function return."""
        self._command(_EDIT_PROMPT, b"save\n")

    def quit(self) -> None:
        self._command(self._PROMPT, b"quit\n")
        self._channel.recvuntil(b"bye\n")

    def _command(self, prompt: bytes, text: bytes) -> None:
        self._channel.recvuntil(prompt)
        self._channel.send(text)
