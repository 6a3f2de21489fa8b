"""A running guest whose streams we hold, on any engine."""

import errno
import os
import select
import signal
import subprocess
import time
import tty
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Self

from rewritelab.emu.engine import Engine
from rewritelab.emu.fork_server import Forked, current_server
from rewritelab.emu.guest import Guest, Observation
from rewritelab.emu.process_tree import ProcessTree
from rewritelab.emu.program import prepare
from rewritelab.emu.watchdog import Watchdog
from rewritelab.isa.errors import BadInput, LabError

_CHUNK = 1 << 16
_FIRST_DELAY = 0.0001
_LONGEST_DELAY = 0.02
_BUSY_TRIES = 100
_FOREVER = float("inf")


class Session:
    """Use it in a `with` block: no process outlives the block.

    A `recv` that the guest cannot satisfy, because it ended or hit a limit, raises EOFError.
    """

    def __init__(
        self,
        engine: Engine,
        guest: Guest,
        descriptors: tuple[int, ...] = (),
        *,
        terminal: bool = False,
        merge_stderr: bool = False,
    ) -> None:
        """With `terminal`, stdout is a raw one, so that a C library holds no line back."""
        guest, isa = prepare(engine, guest)
        self._limit: str | None = None
        with ExitStack() as cleanup, ExitStack() as starting:
            # A host engine needs nothing once the guest runs, and the native one has changed this
            # thread, whose other children must not be affected.
            holder = cleanup if engine.contains_guest else starting
            self._launch = holder.enter_context(engine.launch(guest, isa, descriptors))
            self._stdout_descriptor, writer = _raw_terminal() if terminal else os.pipe()
            cleanup.callback(os.close, self._stdout_descriptor)
            starting.callback(os.close, writer)
            self._process = self._start(guest, descriptors, writer, merge_stderr)
            cleanup.enter_context(self._process)
            self._tree = None if engine.contains_guest else ProcessTree(self._process.pid)
            self._watchdog = Watchdog(guest.limits, self._tree)
            cleanup.callback(self._kill)
            self._cleanup = cleanup.pop_all()
        assert self._process.stdin
        self._stdin = self._process.stdin
        os.set_blocking(self._stdin.fileno(), False)
        self._unsent = bytearray()
        self._stdout, self._stderr = bytearray(), bytearray()
        self._received = 0
        self._open = {self._stdout_descriptor: self._stdout}
        if self._process.stderr:
            self._open[self._process.stderr.fileno()] = self._stderr
        self.takes_input = True
        """False once stdin is closed, or the guest was found to have closed it."""

    def _start(
        self, guest: Guest, descriptors: tuple[int, ...], stdout: int, merge_stderr: bool
    ) -> subprocess.Popen[bytes] | Forked:
        server = current_server() if self._launch.can_fork else None
        streams = (descriptors, stdout, merge_stderr)
        tries = 0
        while True:
            try:
                if server and (forked := server.start(self._launch, guest.directory, *streams)):
                    return forked
                return subprocess.Popen(
                    self._launch.argv,
                    executable=self._launch.executable,
                    env=self._launch.environment,
                    cwd=guest.directory,
                    stdin=subprocess.PIPE,
                    stdout=stdout,
                    stderr=stdout if merge_stderr else subprocess.PIPE,
                    bufsize=0,
                    pass_fds=descriptors + self._launch.descriptors,
                    start_new_session=True,
                )
            except OSError as error:
                # Another thread's child holds a file that we have just written, until its exec.
                if error.errno != errno.ETXTBSY or (tries := tries + 1) == _BUSY_TRIES:
                    reason = f"cannot be started: {error.strerror}"
                    raise BadInput(f"{guest.program}: {reason}") from None
            time.sleep(_LONGEST_DELAY)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def send(self, data: bytes) -> None:
        self._unsent += data
        self._pump(lambda: not self._unsent)

    def recv(self, size: int) -> bytes:
        """Exactly `size` bytes of stdout."""
        self.wait_for(lambda: len(self._stdout) - self._received >= size)
        self._received += size
        return bytes(self._stdout[self._received - size : self._received])

    def recvuntil(self, delimiter: bytes) -> bytes:
        self.wait_for(lambda: self._stdout.find(delimiter, self._received) >= 0)
        end = self._stdout.find(delimiter, self._received) + len(delimiter)
        return self.recv(end - self._received)

    @property
    def unread(self) -> int:
        """How many bytes of stdout have arrived that no `recv` took."""
        return len(self._stdout) - self._received

    def find(self, delimiter: bytes, start: int = 0) -> int:
        """As `bytes.find`, among the unread bytes."""
        place = self._stdout.find(delimiter, self._received + start)
        return place if place < 0 else place - self._received

    def wait_for(self, arrived: Callable[[], bool], seconds: float | None = None) -> bool:
        """False if `seconds` pass first, which harms nothing. EOFError if stdout ends first."""
        self._pump(lambda: arrived() or self._stdout_descriptor not in self._open, seconds)
        if arrived():
            return True
        if self._limit or self._stdout_descriptor not in self._open:
            raise EOFError("the guest's output ended" + (f": {self._limit}" if self._limit else ""))
        return False

    def has_ended(self, seconds: float | None = 0) -> bool:
        """Waits that long for the guest's first process, and leaves its stdin open."""
        deadline = time.monotonic() + (_FOREVER if seconds is None else seconds)
        while self._limit is None and not self._has_exited():
            self._pump(lambda: False, min(_LONGEST_DELAY, deadline - time.monotonic()))
            if time.monotonic() >= deadline:
                return self._limit is not None or self._has_exited()
        return True

    def close_stdin(self) -> None:
        self._unsent.clear()
        self._stdin.close()
        self.takes_input = False

    def kill(self) -> Observation:
        """As `finish`, without waiting: a guest that still runs dies of SIGKILL."""
        self._kill()
        return self.finish()

    def finish(self) -> Observation:
        """Closes stdin and waits for the end. The streams are whole, with what `recv` took."""
        self.close_stdin()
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

    def _pump(self, done: Callable[[], bool], seconds: float | None = None) -> None:
        """Moves bytes both ways at once, so that neither side can block the other."""
        deadline = time.monotonic() + (_FOREVER if seconds is None else seconds)
        while not done() and self._limit is None:
            poll = select.poll()
            for descriptor in self._open:
                poll.register(descriptor, select.POLLIN)
            if self._unsent:
                poll.register(self._stdin, select.POLLOUT)
            patience = min(self._watchdog.patience(), max(0, deadline - time.monotonic()))
            for descriptor, _ in poll.poll(patience * 1000):
                if descriptor not in self._open:
                    self._write()
                elif data := _read(descriptor):
                    self._open[descriptor] += data
                else:
                    del self._open[descriptor]
            self._enforce_limits()
            if time.monotonic() >= deadline:
                return

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._stdin.fileno(), self._unsent[:_CHUNK])]
        except BrokenPipeError:
            self._unsent.clear()
            self.takes_input = False

    def _has_exited(self) -> bool:
        """Leaves the process unreaped, so that `_kill` cannot hit a stranger with its number."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        is_reaped = self._process.returncode is not None
        return is_reaped or bool(os.waitid(os.P_PID, self._process.pid, flags))

    def _await_exit(self) -> bool:
        delay = _FIRST_DELAY
        deadline = time.monotonic() + self._watchdog.patience()
        while not self._has_exited():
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
        for kill in (os.killpg, os.kill):  # one that was just forked has no group yet
            with suppress(ProcessLookupError):
                kill(self._process.pid, signal.SIGKILL)
        if self._tree:
            self._tree.kill()


def _raw_terminal() -> tuple[int, int]:
    try:
        ours, theirs = os.openpty()
    except OSError as error:
        raise LabError(f"no terminal can be had ({error.strerror}); pass terminal=False") from None
    tty.setraw(theirs)
    return ours, theirs


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, _CHUNK)
    except OSError as error:
        if error.errno == errno.EIO:  # how a terminal ends
            return b""
        raise


def run_guest(engine: Engine, guest: Guest, stdin: bytes = b"") -> Observation:
    with Session(engine, guest) as session:
        session.send(stdin)
        return session.finish()
