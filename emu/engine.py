"""The interface that all engines share. Each runs its guest in a child process of ours."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from rewritelab.emu.guest import Guest, Observation
from rewritelab.isa import Isa
from rewritelab.isa.errors import unknown_name

ENGINES = {
    "unicorn": "our Linux on Unicorn: repeatable and contained",
    "qemu": "stock qemu-user; not a sandbox",
    "native": "this machine's kernel and CPU; not a sandbox",
}


def plain_ending(returncode: int) -> Observation:
    return Observation(returncode) if returncode >= 0 else Observation(None, -returncode)


@dataclass(frozen=True)
class Launch:
    """A host process that stands for the guest: its streams are the guest's."""

    executable: Path
    argv: tuple[str, ...]
    environment: Mapping[str, str]
    descriptors: tuple[int, ...] = ()
    """Those that the process needs for itself."""
    observe: Callable[[int], Observation] = plain_ending
    """From the process's return code to what happened, the streams aside."""
    can_fork: bool = False
    """Whether a fork server can stand in for it. Its last two `descriptors` are then its words."""


class Engine(ABC):
    name: str
    records_calls = False
    """Whether it honors `Guest.recording`."""
    serves_gdb = False
    """Whether it honors `Guest.debugger`."""

    @property
    def contains_guest(self) -> bool:
        """Whether all of the guest lives in one host process, which enforces the limits."""
        return True

    def starts_through_loader(self, guest: Guest, isa: Isa) -> bool:
        """Whether it runs the dynamic loader as a command, with the program as an argument."""
        return False

    @abstractmethod
    def obstacle(self, isa: Isa) -> str | None:
        """Why this machine cannot run that ISA on this engine, with the remedy; else None."""

    @abstractmethod
    def launch(
        self, guest: Guest, isa: Isa, descriptors: tuple[int, ...]
    ) -> AbstractContextManager[Launch]:
        """The guest inherits `descriptors` under the same numbers, besides 0, 1 and 2."""


class HostEngine(Engine):
    """An engine whose guests are processes of the host, with all the user's rights."""

    @property
    def contains_guest(self) -> bool:
        return False


def find_engine(name: str) -> Engine:
    if name not in ENGINES:
        raise unknown_name("engine", name, ENGINES)
    engine: Engine = importlib.import_module(f"rewritelab.emu.{name}_engine").ENGINE
    return engine
