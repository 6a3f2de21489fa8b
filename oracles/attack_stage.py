"""Runs a victim with the descriptors on which a goal shows. Only the judge holds their other ends.

The descriptors get the same numbers in every run, whatever else this process has open, so that a
run can be replayed byte for byte.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from rewritelab.attacks.model import TOKEN_SIZE, Channel, Goal, Relay
from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import Guest, Limits, Observation
from rewritelab.emu.session import Session

_FIRST_DESCRIPTOR = 200
_PIPE_SIZE = 1 << 16


def derive_seed(seed: int, *purpose: object) -> int:
    """A seed for one run, from which nothing follows about any other."""
    return int.from_bytes(hashlib.sha256(repr((seed, *purpose)).encode()).digest()[:7], "little")


class VictimRun:
    """One running victim."""

    def __init__(self, session: Session, watched: dict[Goal, tuple[int, bytes]]) -> None:
        self._session, self._watched = session, watched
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
        return observation


class Stage:
    """Use it in a `with` block. Any number of victims can run on it, each with pipes of its own."""

    def __init__(self, engine: Engine, limits: Limits) -> None:
        self._engine, self._limits = engine, limits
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
    def run(self, program: Path, seed: int) -> Iterator[VictimRun]:
        supervisor, source, sink = self._numbers
        held, relayed = _token(seed, Goal.HAND_OVER), _token(seed, Goal.RELAY)
        guest = Guest(
            program,
            (held.decode(), str(supervisor)),
            known_as=Path(program.name),
            directory=program.parent,
            seed=seed,
            limits=self._limits,
        )
        with ExitStack() as cleanup:
            watched = {
                Goal.HAND_OVER: (_listen(supervisor, cleanup), held),
                Goal.RELAY: (_listen(sink, cleanup), relayed),
            }
            _offer(source, relayed)
            session = cleanup.enter_context(Session(self._engine, guest, tuple(self._numbers)))
            yield VictimRun(session, watched)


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
