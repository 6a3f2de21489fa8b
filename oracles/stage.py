"""Runs either side of a comparison in the same surroundings, and leaves the user's files alone."""

import resource
import signal
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import FIXED_ENVIRONMENT, Guest, Observation
from rewritelab.emu.session import Session, run_guest
from rewritelab.emu.watchdog import size_in_words
from rewritelab.isa.elf import ElfFile
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.oracles import landlock
from rewritelab.oracles.scratch import COPY_LIMIT, Scratch
from rewritelab.oracles.trees import (
    Budget,
    TooLarge,
    Tree,
    changes,
    read_tree,
    remove_tree,
    write_tree,
)

_MAX_WRITTEN_ENTRIES = 100_000


class Stage(ABC):
    notes: tuple[str, ...] = ()
    """What is not compared here, and where the guest's surroundings are not the user's."""

    @abstractmethod
    def run(self, program: ElfFile, seed: int, *, profile: bool = False) -> Observation: ...

    def flaw(self, run: Observation) -> str | None:
        """Why the stage itself may have spoiled a run of the original."""
        return None


def make_stage(engine: Engine, guest: Guest, stdin: bytes, rewritten: Path, space: Path) -> Stage:
    """`guest` is the original; `space` is a folder of ours that outlives the stage."""
    guest = replace(guest, known_as=guest.known_as or guest.program, writable=())
    if engine.contains_guest:
        return _ContainedStage(engine, guest, stdin, rewritten)
    return _HostStage(engine, guest, stdin, space)


class _ContainedStage(Stage):
    """The engine keeps writes from the host by itself."""

    def __init__(self, engine: Engine, guest: Guest, stdin: bytes, rewritten: Path) -> None:
        # A guest may read its own folder, so each side is given the other's too.
        folders = (guest.program.resolve().parent, rewritten.resolve().parent)
        self._guest = replace(guest, readable=(*guest.readable, *folders))
        self._engine, self._stdin = engine, stdin

    def run(self, program: ElfFile, seed: int, *, profile: bool = False) -> Observation:
        guest = replace(self._guest, program=program.path, seed=seed, profile=profile)
        return run_guest(self._engine, guest, self._stdin)


class _HostStage(Stage):
    """Each run gets the same scratch folder, laid out afresh."""

    def __init__(self, engine: Engine, guest: Guest, stdin: bytes, space: Path) -> None:
        self._engine, self._stdin = engine, stdin
        self._confined = landlock.can_confine()
        directory = (guest.directory or Path()).resolve()
        scratch = Scratch(space, directory, guest.arguments, confined=self._confined)
        environment = {"TMPDIR": str(scratch.temporary), **guest.environment}
        if environment.get("HOME") == FIXED_ENVIRONMENT["HOME"]:
            environment["HOME"] = str(scratch.temporary)
        self._scratch = scratch
        self._guest = replace(
            guest, arguments=scratch.arguments, environment=environment, directory=scratch.directory
        )
        self.notes = tuple(self._notes())

    def run(self, program: ElfFile, seed: int, *, profile: bool = False) -> Observation:
        assert self._guest.known_as
        path, before = self._scratch.with_program(program, self._guest.known_as)
        try:
            try:
                write_tree(before)
            except OSError as error:
                raise LabError(f"cannot make a scratch copy: {error}; check TMPDIR") from None
            size = self._guest.limits.output + sum(len(e.state.content) for e in before.values())
            run = self._run(replace(self._guest, program=path, seed=seed), size + 1)
            return run if run.limit else self._with_files(run, before, size)
        except BadInput as error:
            raise BadInput(str(error).replace(str(path), str(program.path))) from None
        finally:
            remove_tree(self._scratch.top)

    def flaw(self, run: Observation) -> str | None:
        if self._confined and b"Permission denied" in run.stderr:
            return (
                "the original met 'Permission denied', perhaps by writing outside the scratch copy;"
                " name that path as an argument of its own, or use --engine unicorn"
            )
        return None

    def _run(self, guest: Guest, largest_file: int) -> Observation:
        with ExitStack() as stack:
            started: list[Session] = []

            def start() -> None:
                started.append(stack.enter_context(Session(self._engine, guest)))

            # A core file has a process ID in its name, so two like crashes would differ.
            with (
                _inherited_limit(resource.RLIMIT_CORE, 0),
                _inherited_limit(resource.RLIMIT_FSIZE, largest_file),
            ):
                if self._confined:
                    landlock.start_confined(self._scratch.top, start)
                else:
                    start()
            started[0].send(self._stdin)
            return started[0].finish()

    def _with_files(self, run: Observation, before: Tree, size: int) -> Observation:
        budget = Budget(size, len(before) + _MAX_WRITTEN_ENTRIES)
        try:
            if run.signal == signal.SIGXFSZ:
                raise TooLarge
            after = read_tree(self._scratch.top, budget, ours=True)
        except TooLarge:
            allowed = size_in_words(self._guest.limits.output)
            limit = f"the limit of {allowed} or {_MAX_WRITTEN_ENTRIES} files written was reached"
            return replace(run, status=None, signal=None, limit=limit)
        except OSError as error:
            raise LabError(f"cannot read what the guest wrote: {error.strerror}") from None
        changed = changes(before, after)
        return replace(run, files={self._scratch.real_name(p): c for p, c in changed.items()})

    def _notes(self) -> Iterator[str]:
        outside = "were refused" if self._confined else "reached the real files"
        yield (
            f"{self._engine.name} compares outputs only, in a scratch copy of the working"
            f" directory; any writes outside it {outside}, and were not compared"
        )
        if self._scratch.redirected:
            yield f"arguments led to scratch copies of: {', '.join(self._scratch.redirected)}"
        for path in self._scratch.too_large:
            yield (
                f"{path} is over the limit of {COPY_LIMIT} for the copy:"
                " what no argument names in it was read-only"
            )


@contextmanager
def _inherited_limit(kind: int, value: int) -> Iterator[None]:
    """Lowers a limit of our own for as long as it takes to start a child."""
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (value if soft == resource.RLIM_INFINITY else min(value, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(kind, (soft, hard))
