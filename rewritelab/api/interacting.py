"""`rewritelab.process`: a dialogue with a running guest, in the verbs of pwntools' tubes."""

import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self, TypeAlias, Unpack

from rewritelab.api import inputs
from rewritelab.api.inputs import Words
from rewritelab.api.running import GuestOptions, RunResult, Start
from rewritelab.emu.guest import Observation
from rewritelab.emu.session import Session
from rewritelab.isa.errors import BadInput

Data: TypeAlias = bytes | bytearray | str
Delimiters: TypeAlias = Data | Iterable[Data]


class Process:
    """Use it in a `with` block, and from one thread at a time.

    When a call's own `timeout` passes, it gives b"" and leaves what has come for the next call.
    EOFError means that the output has ended, or a limit has ended the guest.
    """

    def __init__(self, start: Start, *, terminal: bool, merge_stderr: bool) -> None:
        self._start = start
        self._session = Session(
            start.engine, start.guest, terminal=terminal, merge_stderr=merge_stderr
        )
        self._release = weakref.finalize(self, self._session.__exit__)
        self._result: RunResult | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "open" if self._result is None else f"exit code {self._result.exit_code}"
        return f"<Process of {self._start.program!r}: {state}>"

    def send(self, data: Data) -> None:
        if self._session.takes_input:
            self._session.send(_bytes(data))
        if not self._session.takes_input:
            raise EOFError("the guest's input is closed")

    def sendline(self, line: Data = b"") -> None:
        self.send(_bytes(line) + b"\n")

    def sendafter(self, delim: Delimiters, data: Data, timeout: float | None = None) -> bytes:
        """Gives what came first. As in pwntools, it sends after a timeout too."""
        received = self.recvuntil(delim, timeout=timeout)
        self.send(data)
        return received

    def sendlineafter(self, delim: Delimiters, data: Data, timeout: float | None = None) -> bytes:
        return self.sendafter(delim, _bytes(data) + b"\n", timeout)

    def recv(self, numb: int = 4096, timeout: float | None = None) -> bytes:
        """Up to `numb` bytes, as soon as there are any."""
        self._wait(lambda: self._session.unread >= min(1, _count(numb)), timeout)
        return self._session.recv(min(numb, self._session.unread))

    def recvn(self, numb: int, timeout: float | None = None) -> bytes:
        """Exactly `numb` bytes."""
        arrived = self._wait(lambda: self._session.unread >= _count(numb), timeout)
        return self._session.recv(numb) if arrived else b""

    def recvuntil(
        self, delims: Delimiters, drop: bool = False, timeout: float | None = None
    ) -> bytes:
        """Up to the end of the delimiter, or of the first of several. `drop` leaves it out."""
        session = self._session
        wanted = [*map(_bytes, [delims] if isinstance(delims, Data) else delims)]
        if not wanted:
            raise BadInput("recvuntil needs a delimiter")
        matches: list[tuple[int, int]] = []
        searched = 0

        def arrived() -> bool:
            nonlocal searched
            for each in wanted:
                if (start := session.find(each, max(0, searched - len(each)))) >= 0:
                    matches.append((start, start + len(each)))
            searched = session.unread
            return bool(matches)

        if not self._wait(arrived, timeout):
            return b""
        start, end = min(matches)
        return session.recv(end)[: start if drop else end]

    def recvline(
        self, keepends: bool = True, timeout: float | None = None, *, drop: bool = False
    ) -> bytes:
        """The last line of the output may have no newline."""
        try:
            return self.recvuntil(b"\n", drop or not keepends, timeout)
        except EOFError:
            if not self._session.unread:
                raise
            return self._session.recv(self._session.unread)

    def recvall(self, timeout: float | None = None) -> bytes:
        """All up to the end of the output, or all that came within `timeout`. Then it closes."""
        try:
            self._wait(lambda: False, timeout)
        except EOFError:
            self.finish()
        self.close()
        return self._session.recv(self._session.unread)

    def clean(self, timeout: float = 0.05) -> bytes:
        """All that comes within `timeout`."""
        with suppress(EOFError):
            self._wait(lambda: False, timeout)
        return self._session.recv(self._session.unread)

    def shutdown(self, direction: str = "send") -> None:
        """Closes the guest's stdin."""
        if direction not in ("send", "out", "write"):
            raise BadInput(f"only 'send' can be shut down, not {direction!r}")
        self._session.close_stdin()

    def poll(self, block: bool = False) -> int | None:
        """The exit status, or minus the signal (-9 for a limit); None while the guest runs."""
        return self.wait(None if block else 0)

    def wait(self, timeout: float | None = None) -> int | None:
        """As `poll`, after waiting that long for the end. Stdin stays open meanwhile."""
        if self._result is None and not self._session.has_ended(_patience(timeout)):
            return None
        result = self.close()
        return -(result.signal or 9) if result.status is None else result.status

    def finish(self) -> RunResult:
        """Closes stdin and waits for the guest to end. The result has all its output."""
        return self._end(self._session.finish)

    def close(self) -> RunResult:
        """Kills the guest if it still runs. What it wrote can still be received."""
        return self._end(self._session.kill)

    @property
    def result(self) -> RunResult:
        """How the guest ended."""
        if self._result is None and self.poll() is None:
            raise BadInput(f"{self._start.program}: still runs; call finish() or close() first")
        return self.close()

    def _end(self, end: Callable[[], Observation]) -> RunResult:
        if self._result is None:
            seen = end()
            self._release()
            self._result = self._start.result(seen)
        return self._result

    def _wait(self, arrived: Callable[[], bool], timeout: float | None) -> bool:
        return self._session.wait_for(arrived, _patience(timeout))


def _bytes(data: Data) -> bytes:
    """As pwntools has it: "\\xde" is one byte, and text that does not fit Latin-1 is UTF-8."""
    if isinstance(data, str):
        return data.encode("latin-1" if max(data, default="") <= "\xff" else "utf-8")
    if not isinstance(data, bytes | bytearray | memoryview):
        raise BadInput(f"a guest takes bytes or text, not {data!r}")
    return bytes(data)


def _count(numb: int) -> int:
    if not isinstance(numb, int) or numb < 0:
        raise BadInput(f"{numb!r} is not a number of bytes")
    return numb


def _patience(timeout: float | None) -> float | None:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise BadInput(f"timeout takes a number of seconds, not {timeout!r}")
    return timeout


def process(
    program: Words,
    *arguments: Words,
    timeout: float | None = 60,
    terminal: bool = True,
    merge_stderr: bool = False,
    **options: Unpack[GuestOptions],
) -> Process:
    """Starts a guest, which may live for `timeout` seconds. `program` may be a whole argv.

    Its stdout is a raw terminal, so that its C library holds no line back, unless `terminal` is
    false. Its stderr goes to the result, or with `merge_stderr` into what is received.
    """
    name, *rest = inputs.words("program", program) or [""]
    start = Start.of(name, (rest, *arguments), timeout, options)
    return Process(start, terminal=terminal, merge_stderr=merge_stderr)
