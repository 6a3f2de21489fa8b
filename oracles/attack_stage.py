"""Runs a victim with the pipes and files on which a goal shows. Only the judge looks at them.

The descriptors get the same numbers in every run, whatever else this process has open, so that a
run can be replayed byte for byte.
"""

import fcntl
import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from rewritelab.attacks.model import PRIVATE_FILE, TOKEN_SIZE, Channel, Goal, Relay
from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import FIXED_ENVIRONMENT, Guest, Limits, Observation
from rewritelab.emu.session import Session

_FIRST_DESCRIPTOR = 200
_PIPE_SIZE = 1 << 16


def derive_seed(seed: int, *purpose: object) -> int:
    """A seed for one run, from which nothing follows about any other."""
    return int.from_bytes(hashlib.sha256(repr((seed, *purpose)).encode()).digest()[:7], "little")


@dataclass(frozen=True)
class Placed:
    """A victim's file where it is to run, with what an outside tool's output may need there."""

    program: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    readable: tuple[Path, ...] = ()
    symbols_from: Path | None = None
    """A file whose symbols hold for this one, which has lost its own."""


class VictimRun:
    """One running victim."""

    def __init__(
        self, session: Session, watched: dict[Goal, tuple[int, bytes]], private: Path | None = None
    ) -> None:
        self._session, self._watched, self._private = session, watched, private
        self.channel = Channel(self._send, session.recv, session.recvuntil)
        self.spoken_to = False
        self.reached: set[Goal] = set()

    def _send(self, data: bytes) -> None:
        self.spoken_to = True
        self._session.send(data)

    def finish(self) -> Observation:
        """Waits for the victim to end, and fills in `reached`."""
        observation = self._session.finish()
        for goal, (descriptor, token) in self._watched.items():
            if token in _drain(descriptor):
                self.reached.add(goal)
        if self._private and self._private.stat().st_mode & stat.S_IROTH:
            self.reached.add(Goal.EXPOSE)
        return observation


class Stage:
    """Use it in a `with` block. Any number of victims can run on it, each with pipes of its own."""

    def __init__(
        self,
        engine: Engine,
        limits: Limits,
        files: tuple[str, ...] = (),
        sysroot: Path | None = None,
    ) -> None:
        self._engine, self._limits, self._files, self._sysroot = engine, limits, files, sysroot
        self._numbers: list[int] = []

    def __enter__(self) -> Self:
        with open(os.devnull) as placeholder:
            for _ in range(3):
                self._numbers.append(
                    fcntl.fcntl(placeholder, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
                )
        return self

    def __exit__(self, *exception: object) -> None:
        while self._numbers:
            os.close(self._numbers.pop())

    @property
    def relay(self) -> Relay:
        return Relay(*self._numbers[1:])

    @contextmanager
    def run(
        self, program: Path | Placed, seed: int, *, snapshots: bool = False
    ) -> Iterator[VictimRun]:
        placed = program if isinstance(program, Placed) else Placed(program)
        program = placed.program
        supervisor, source, sink = self._numbers
        held, relayed = _token(seed, Goal.HAND_OVER), _token(seed, Goal.RELAY)
        with ExitStack() as cleanup:
            folder = _furnish(self._files, cleanup) if self._files else None
            guest = Guest(
                program,
                (held.decode(), str(supervisor)),
                {**FIXED_ENVIRONMENT, **placed.environment},
                sysroot=self._sysroot,
                readable=placed.readable,
                known_as=Path(program.name),
                directory=folder or program.parent,
                writable=(folder,) if folder else (),
                seed=seed,
                limits=self._limits,
                snapshots=snapshots,
            )
            watched = {
                Goal.HAND_OVER: (_listen(supervisor, cleanup), held),
                Goal.RELAY: (_listen(sink, cleanup), relayed),
            }
            _offer(source, relayed)
            session = cleanup.enter_context(Session(self._engine, guest, tuple(self._numbers)))
            private = folder / PRIVATE_FILE if folder and PRIVATE_FILE in self._files else None
            yield VictimRun(session, watched, private)


def _furnish(files: tuple[str, ...], cleanup: ExitStack) -> Path:
    """A new folder for one run, so that no run's effect is taken for another's."""
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rewritelab-")))
    for name in files:
        (folder / name).touch(stat.S_IRUSR | stat.S_IWUSR)
    return folder


def _token(seed: int, goal: Goal) -> bytes:
    return hashlib.sha256(f"{seed} {goal.name}".encode()).hexdigest()[:TOKEN_SIZE].encode()


def _listen(number: int, cleanup: ExitStack) -> int:
    """Makes `number` a pipe's writing end, and returns the other."""
    reader, writer = os.pipe()
    cleanup.callback(os.close, reader)
    os.set_blocking(reader, False)
    os.dup2(writer, number, inheritable=False)
    os.close(writer)
    return reader


def _offer(number: int, data: bytes) -> None:
    """Makes `number` a pipe that holds `data` and then ends."""
    reader, writer = os.pipe()
    os.write(writer, data)
    os.dup2(reader, number, inheritable=False)
    os.close(reader)
    os.close(writer)


def _drain(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, _PIPE_SIZE)
    except BlockingIOError:
        return b""
