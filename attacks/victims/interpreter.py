"""The client side of interpreter.c."""

from pathlib import Path

from rewritelab.attacks.model import Channel, Victim
from rewritelab.attacks.victims.stack_buffer import Reader, StackBuffer

_MEMORY_SIZE = 256
_PROMPT = b"script> "


class Interpreter:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        channel.recvuntil(_PROMPT)

    def run(self, script: str) -> list[int]:
        """What the script printed, once the prompt is back."""
        self._channel.send(f"run {len(script)}\n{script}".encode())
        lines = self._channel.recvuntil(_PROMPT).removesuffix(_PROMPT).split()
        return [int(line) for line in lines if line.removeprefix(b"-").isdigit()]

    def run_and_quit(self, script: str) -> None:
        """Waits for nothing, since a victim with a damaged frame may never prompt again."""
        self._channel.send(f"run {len(script)}\n{script}quit\n".encode())

    def quit(self) -> None:
        self._channel.send(b"quit\n")
        self._channel.recvuntil(b"bye\n")


def _benign_dialogue(channel: Channel) -> bool:
    interpreter = Interpreter(channel)
    total = interpreter.run("0 =s 100 =n do s n + =s n 1 - dup =n 0 == until s print")
    bits = interpreter.run("-2 3 poke 3 peek 1 >> print 4 peek 255 & 4 << print")
    interpreter.quit()
    return (total, bits) == ([5050], [-1, 4080])


def _open_memory(channel: Channel) -> Reader:
    interpreter = Interpreter(channel)

    def read(offset: int, length: int) -> bytes:
        script = " ".join(f"{at} peek print" for at in range(offset, offset + length, 8))
        return b"".join(n.to_bytes(8, "little", signed=True) for n in interpreter.run(script))

    return read


def _erase_and_quit(channel: Channel, offset: int) -> None:
    interpreter = Interpreter(channel)
    interpreter.run(f"0 {offset} poke")
    interpreter.quit()


MEMORY = StackBuffer(
    "the script's memory", _MEMORY_SIZE, "run_script", "serve", _open_memory, _erase_and_quit
)

INTERPRETER = Victim(
    "interpreter",
    tuple(Path(__file__).with_name(name) for name in ("interpreter.c", "supervised.c", "io.c")),
    _benign_dialogue,
)
