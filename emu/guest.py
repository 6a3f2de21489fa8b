"""What to run, and what was seen when it ran. Every engine takes and gives the same two things."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from rewritelab.emu.record import Record, Site
from rewritelab.emu.snapshot import Snapshots

FIXED_ENVIRONMENT: Mapping[str, str] = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "HOME": "/tmp",
    "LC_ALL": "C",
    "TZ": "UTC",
}


@dataclass(frozen=True)
class Limits:
    seconds: float | None = None
    """Wall time."""
    memory: int = 2 << 30
    """Bytes of pages that the guest has touched."""
    output: int = 256 << 20
    """Bytes of captured output and of files held for the guest."""
    processes: int = 1024
    """Processes and threads at one time."""
    open_files: int = 4096
    """Descriptors of one process."""
    mappings: int = 65530
    """Mappings of one emulated process; past it mmap fails, as past vm.max_map_count."""


class Extent(NamedTuple):
    """A part of a file."""

    module: str
    """The host path, without links."""
    begin: int
    end: int


@dataclass(frozen=True)
class Recording:
    """Asks the emulator for a record of the system calls."""

    left_out: frozenset[str] = frozenset()
    """The names of calls that are of no interest."""
    callers_of: int | None = None
    """Find the callers of the call with this index in the record, and those of a death. Slow."""
    apart: tuple[Extent, ...] = ()
    """Code whose calls must not show to the rest of the guest.

    It has its own random bytes, timer ids and room in the record, and its timers never move the
    clock.
    """
    left_out_apart: frozenset[str] = frozenset()
    """More names, for that code alone."""
    relays: tuple[Extent, ...] = ()
    """Code that makes calls for other code. Its calls have senders, and all calls are tallied.

    A call whose sender is `apart` is so too.
    """


@dataclass(frozen=True)
class Guest:
    program: Path
    arguments: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=lambda: FIXED_ENVIRONMENT)
    known_as: Path | None = None
    """The program that this one stands in for: its argv[0] and, where it can, /proc/self/exe."""
    directory: Path | None = None
    """The working directory; None for ours."""
    sysroot: Path | None = None
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    seed: int = 1
    limits: Limits = Limits()
    trace: bool = False
    """Print each system call to stderr."""
    profile: bool = False
    """Count the instructions that run, where the engine can."""
    name: str | None = None
    """argv[0] to the letter; a Path would drop the dot of ./program."""
    clock: Literal["virtual", "real"] = "virtual"
    """On the emulator: a virtual clock is repeatable, and sleeping on it costs no time."""
    recording: Recording | None = None
    schedule: int = 0
    """On the emulator: other values give other interleavings and speeds, with the same seed."""
    coarse: bool = False
    """On the emulator: the clock and the random bytes change only once in 4,096 readings."""
    mapping_gap: int = 0
    """On the emulator: mappings begin this many bytes lower."""
    snapshots: bool = False
    """On the emulator: picture the stack that input lands in, and code that changes."""
    debugger: int | None = None
    """On the emulator: a listening socket. The guest does not start until gdb has called on it."""

    @property
    def argv(self) -> tuple[str, ...]:
        return (self.name or str(self.known_as or self.program), *self.arguments)


class FileChange(NamedTuple):
    """What a path holds after the run, where that is not what it held before."""

    kind: Literal["file", "directory", "symlink", "other", "removed"]
    mode: int
    content: bytes


class Surroundings(NamedTuple):
    """What is known of code in anonymous memory."""

    below: Site
    """The start of the nearest executable mapping of a file below it."""
    distance: int
    """From that start."""
    lead: int
    """How many of the bytes lie before the code's address."""
    content: bytes
    """The code, and up to 64 bytes on either side."""


class Block(NamedTuple):
    """A straight run of instructions, and how often it ran."""

    module: str
    """The host path of the mapped file; `[vdso]`; or empty for anonymous memory."""
    offset: int
    """In that file; the address itself for anonymous memory."""
    size: int
    instructions: int
    executions: int
    surroundings: Surroundings | None = None
    """For anonymous memory that lies above a file's code.

    After 100,000 anonymous blocks the rest have no size and no content, and are given the address
    at which their unbroken run of anonymous mappings begins.
    """


@dataclass(frozen=True)
class Death:
    """Where a guest was when a signal ended it."""

    why: str
    """Such as "read of execute-only page at 0x1000"; empty for a signal from outside."""
    address: int
    """The program counter."""
    module: str
    """The host path of the file mapped there; empty for any other memory."""
    offset: int
    """In that file."""
    code: bytes
    """Up to 16 bytes from that address on."""
    callers: tuple[Site, ...] = ()
    """The nearest first, if a `Recording` asked for them."""
    surroundings: Surroundings | None = None


class Unrunnable(NamedTuple):
    """A program that the guest tried to execute, and could not."""

    path: str
    reason: str
    """Such as "it is missing" or "it is not built for aarch64"."""


@dataclass(frozen=True)
class Observation:
    status: int | None
    """The exit status; None if a signal or a limit ended the guest."""
    signal: int | None = None
    limit: str | None = None
    """One line about the limit that ended the run, if one did."""
    stdout: bytes = b""
    stderr: bytes = b""
    files: Mapping[str, FileChange] | None = None
    """Writes kept from the host, by absolute guest path; None if the engine cannot tell."""
    unsupported: tuple[str, ...] = ()
    """System calls that the engine answered with ENOSYS."""
    denied: tuple[str, ...] = ()
    """Host paths that the guest asked for and was not allowed to read."""
    profile: tuple[Block, ...] | None = None
    death: Death | None = None
    """With `signal`, where the engine can tell."""
    unrunnable: tuple[Unrunnable, ...] = ()
    record: Record | None = field(default=None, repr=False)
    draws: Mapping[str, int] = field(default_factory=dict)
    """How often the clock and each stream of random bytes were drawn on, where that is known."""
    snapshots: Snapshots | None = field(default=None, repr=False)
    peak_memory: int | None = None
    """The most bytes of pages that it had touched and not given back, where the engine can tell."""
