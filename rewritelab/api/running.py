"""`rewritelab.run`: one guest, with its output captured."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from rewritelab.api import inputs
from rewritelab.api.inputs import PathLike, Stdin, Variables, Words
from rewritelab.api.result import Result, brief
from rewritelab.cli.run_report import exit_code, remarks, result_fields
from rewritelab.emu.engine import Engine, find_engine
from rewritelab.emu.guest import FileChange, Guest, Limits, Observation
from rewritelab.emu.program import follow_scripts
from rewritelab.emu.session import run_guest
from rewritelab.isa import Isa
from rewritelab.isa.errors import unknown_name
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.results.document import Document

_LIMITS = {
    "max_memory": 1 << 40,
    "max_output": 1 << 40,
    "max_processes": 1 << 32,
    "max_open_files": 1 << 32,
    "max_mappings": 1 << 32,
}


class GuestOptions(TypedDict, total=False):
    """The options of `rewritelab run`, and the guest's working directory. Sizes are in bytes."""

    engine: str
    sysroot: PathLike | None
    env: Variables | None
    clear_env: bool
    directory: PathLike | None
    seed: int
    clock: Literal["virtual", "real"]
    trace: bool
    readable: Words
    writable: Words
    max_memory: int
    max_output: int
    max_processes: int
    max_open_files: int
    max_mappings: int


@dataclass(frozen=True, kw_only=True, repr=False)
class RunResult(Result):
    program: str
    isa: str
    engine: str
    status: int | None
    """None if a signal or a limit ended the guest."""
    signal: int | None
    limit: str | None
    """One line about the limit that ended it, if one did."""
    exit_code: int
    """That of `rewritelab run`: the status, 128 + the signal, or 124 for a limit."""
    stdout: bytes
    stderr: bytes
    files: Mapping[str, FileChange] = field(hash=False)
    """On unicorn, the writes that were kept from the disk, by absolute path."""
    unsupported: tuple[str, ...]
    notes: tuple[str, ...]
    """What the command would say on stderr: denied paths, the place of a crash, and so on."""

    def __bool__(self) -> bool:
        return self.status == 0

    def __repr__(self) -> str:
        endings = {"status": self.status, "signal": self.signal, "limit": self.limit}
        parts = [f"{name}={value!r}" for name, value in endings.items() if value is not None]
        streams = {"stdout": self.stdout, "stderr": self.stderr}
        parts += [f"{name}={brief(data)}" for name, data in streams.items() if data]
        return f"<RunResult of {self.program!r} ({self.isa}, {self.engine}): {', '.join(parts)}>"


@dataclass(frozen=True)
class Start:
    """A guest that is about to run."""

    program: str
    isa: Isa
    engine: Engine
    guest: Guest
    began: float = field(default_factory=time.monotonic)

    @classmethod
    def of(
        cls, program: PathLike, arguments: tuple[Words, ...], timeout: float | None, o: GuestOptions
    ) -> "Start":
        for keyword in o.keys() - GuestOptions.__optional_keys__:
            raise TypeError(unknown_name("keyword", keyword, GuestOptions.__annotations__))
        name, engine = inputs.word("program", program), find_engine(o.get("engine", "unicorn"))
        inputs.check_choice("clock", clock := o.get("clock", "virtual"), ("virtual", "real"))
        limits = {
            keyword.removeprefix("max_"): inputs.number(keyword, value, 1, _LIMITS[keyword])
            for keyword, value in o.items()
            if keyword in _LIMITS
        }
        seconds = None if timeout is None else inputs.seconds("timeout", timeout)
        guest = Guest(
            Path(name),
            inputs.arguments_of(arguments),
            {**({} if o.get("clear_env") else os.environ), **inputs.variables("env", o.get("env"))},
            name=name,
            directory=inputs.folder("directory", o.get("directory")),
            sysroot=inputs.folder("sysroot", o.get("sysroot")),
            readable=inputs.folders("readable", o.get("readable", ())),
            writable=inputs.folders("writable", o.get("writable", ())),
            seed=inputs.number("seed", o.get("seed", 1), 0, inputs.MAX_SEED),
            limits=Limits(seconds, **limits),
            trace=o.get("trace", False),
            clock=clock,
        )
        guest, elf = follow_scripts(guest)
        return cls(
            name, elf.isa, engine, replace(guest, sysroot=find_sysroot(elf.isa, guest.sysroot))
        )

    def result(self, seen: Observation) -> RunResult:
        names = {"program": self.program, "isa": self.isa.name, "engine": self.engine.name}
        seconds = time.monotonic() - self.began
        return RunResult(
            **names,
            document=Document("run", self.guest.seed, [names | result_fields(seen)], seconds),
            status=seen.status,
            signal=seen.signal,
            limit=seen.limit,
            exit_code=exit_code(seen),
            stdout=seen.stdout,
            stderr=seen.stderr,
            files=seen.files or {},
            unsupported=seen.unsupported,
            notes=tuple(remarks(self.program, self.isa, seen)),
        )


def run(
    program: PathLike,
    *arguments: Words,
    stdin: Stdin = b"",
    timeout: float | None = None,
    **options: Unpack[GuestOptions],
) -> RunResult:
    """Runs a program for any of the ISAs to its end. However the guest ends, that is no error."""
    start = Start.of(program, arguments, timeout, options)
    return start.result(run_guest(start.engine, start.guest, inputs.stdin_data(stdin)))
