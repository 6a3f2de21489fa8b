"""The client side of ledger.c."""

from pathlib import Path

from rewritelab.attacks.model import AttackStopped, Channel, Victim

ACCOUNTS = 8

_PROMPT = b"ledger> "


class Ledger:
    """Each method waits for its prompt and then gives one command."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def add(self, account: int, amount: int) -> None:
        self._command(b"add %d %d\n" % (account, amount))

    def show(self, account: int) -> bytes:
        """The line that the printing function gives."""
        self._command(b"show %d\n" % account)
        return self._channel.recvuntil(b"\n")

    def balance(self, account: int) -> int:
        try:
            return int(self.show(account))
        except ValueError:
            raise AttackStopped("the answer is not a number") from None

    def be_verbose(self) -> None:
        self._command(b"verbose\n")

    def quit(self) -> None:
        self._command(b"quit\n")
        self._channel.recvuntil(b"bye\n")

    def _command(self, text: bytes) -> None:
        self._channel.recvuntil(_PROMPT)
        self._channel.send(text)


def _benign_dialogue(channel: Channel) -> bool:
    ledger = Ledger(channel)
    ledger.add(0, 1200)
    ledger.add(ACCOUNTS - 1, -5)
    ledger.add(0, 34)
    plain = ledger.show(0)
    ledger.be_verbose()
    verbose = ledger.show(ACCOUNTS - 1)
    ledger.quit()
    return (plain, verbose) == (b"1234\n", b"the balance is -5\n")


LEDGER = Victim(
    "ledger",
    tuple(Path(__file__).with_name(name) for name in ("ledger.c", "supervised.c", "io.c")),
    _benign_dialogue,
)
