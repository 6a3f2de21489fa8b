"""A running guest whose streams we hold, on any engine."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Self

from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import Guest, Observation
from rewritelab.emu.process_tree import ProcessTree
from rewritelab.emu.program import prepare
from rewritelab.emu.watchdog import Watchdog
from rewritelab.isa.errors import BadInput

_CHUNK = 1 << 16
_FIRST_DELAY = 0.0001
_LONGEST_DELAY = 0.02


class Session:
    """Use it in a `with` block: no process outlives the block.

    A `recv` that the guest cannot satisfy, because it ended or hit a limit, raises EOFError.
    """

    def __init__(self, engine: Engine, guest: Guest, descriptors: tuple[int, ...] = ()) -> None:
        guest, isa = prepare(engine, guest)
        self._limit: str | None = None
        with ExitStack() as cleanup:
            self._launch = cleanup.enter_context(engine.launch(guest, isa, descriptors))
            try:
                self._process = subprocess.Popen(
                    self._launch.argv,
                    executable=self._launch.executable,
                    env=self._launch.environment,
                    cwd=guest.directory,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    bufsize=0,
                    pass_fds=descriptors + self._launch.descriptors,
                    start_new_session=True,
                )
            except OSError as error:
                raise BadInput(f"{guest.program}: cannot be started: {error.strerror}") from None
            cleanup.enter_context(self._process)
            self._tree = None if engine.contains_guest else ProcessTree(self._process.pid)
            self._watchdog = Watchdog(guest.limits, self._tree)
            cleanup.callback(self._kill)
            self._cleanup = cleanup.pop_all()
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin = self._process.stdin
        os.set_blocking(self._stdin.fileno(), False)
        self._unsent = bytearray()
        self._stdout, self._stderr = bytearray(), bytearray()
        self._received = 0
        self._stdout_descriptor = self._process.stdout.fileno()
        self._open = {
            self._stdout_descriptor: self._stdout,
            self._process.stderr.fileno(): self._stderr,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def send(self, data: bytes) -> None:
        self._unsent += data
        self._pump(lambda: not self._unsent)

    def recv(self, size: int) -> bytes:
        """Exactly `size` bytes of stdout."""
        self._wait_for(lambda: len(self._stdout) - self._received >= size)
        self._received += size
        return bytes(self._stdout[self._received - size : self._received])

    def recvuntil(self, delimiter: bytes) -> bytes:
        self._wait_for(lambda: self._stdout.find(delimiter, self._received) >= 0)
        end = self._stdout.find(delimiter, self._received) + len(delimiter)
        return self.recv(end - self._received)

    def finish(self) -> Observation:
        """Closes stdin and waits for the end. The streams are whole, with what `recv` took."""
        self._stdin.close()
        self._pump(lambda: not self._open)
        while self._limit is None and not self._await_exit():
            self._enforce_limits()
        self._kill()
        returncode = self._process.wait()
        if self._limit is None:
            ending = self._launch.observe(returncode)
        else:
            ending = Observation(None, limit=self._limit)
        return replace(ending, stdout=bytes(self._stdout), stderr=bytes(self._stderr))

    def _wait_for(self, arrived: Callable[[], bool]) -> None:
        self._pump(lambda: arrived() or self._stdout_descriptor not in self._open)
        if not arrived():
            raise EOFError("the guest's output ended")

    def _pump(self, done: Callable[[], bool]) -> None:
        """Moves bytes both ways at once, so that neither side can block the other."""
        while not done() and self._limit is None:
            poll = select.poll()
            for descriptor in self._open:
                poll.register(descriptor, select.POLLIN)
            if self._unsent:
                poll.register(self._stdin, select.POLLOUT)
            for descriptor, _ in poll.poll(self._watchdog.patience() * 1000):
                if descriptor not in self._open:
                    self._write()
                elif data := os.read(descriptor, _CHUNK):
                    self._open[descriptor] += data
                else:
                    del self._open[descriptor]
            self._enforce_limits()

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._stdin.fileno(), self._unsent[:_CHUNK])]
        except BrokenPipeError:
            self._unsent.clear()

    def _await_exit(self) -> bool:
        """Leaves the process unreaped, so that `_kill` cannot hit a stranger with its number."""
        delay = _FIRST_DELAY
        deadline = time.monotonic() + self._watchdog.patience()
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        while self._process.returncode is None and not os.waitid(
            os.P_PID, self._process.pid, flags
        ):
            if time.monotonic() >= deadline:
                return False
            time.sleep(delay)
            delay = min(2 * delay, _LONGEST_DELAY)
        return True

    def _enforce_limits(self) -> None:
        self._limit = self._watchdog.exceeded(len(self._stdout) + len(self._stderr))
        if self._limit is not None:
            self._kill()

    def _kill(self) -> None:
        if self._process.returncode is not None:
            return
        if self._tree:
            self._tree.members()  # while parents live, children in other sessions can be traced
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        if self._tree:
            self._tree.kill()


def run_guest(engine: Engine, guest: Guest, stdin: bytes = b"") -> Observation:
    with Session(engine, guest) as session:
        session.send(stdin)
        return session.finish()
