"""Runs either side of a comparison in the same surroundings, and leaves the user's files alone."""

import os
import resource
import signal
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path

from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import FIXED_ENVIRONMENT, Extent, Guest, Observation, Recording
from rewritelab.emu.program_headers import origin_folders
from rewritelab.emu.session import Session, run_guest
from rewritelab.emu.watchdog import size_in_words
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput, LabError
from rewritelab.isa.files import write_file
from rewritelab.oracles import landlock
from rewritelab.oracles.addresses import padded, with_loader
from rewritelab.oracles.candidate import Candidate, is_libraries_name
from rewritelab.oracles.modules import Modules, find_loader
from rewritelab.oracles.scratch import COPY_LIMIT, Scratch
from rewritelab.oracles.set_aside import UNRECORDED, UNRECORDED_IN_RUNTIME
from rewritelab.oracles.trees import (
    Budget,
    TooLarge,
    Tree,
    changes,
    read_tree,
    replace_tree,
)

_MAX_WRITTEN_ENTRIES = 100_000
_LEAST_STACK_ROOM = 128 << 20


class Stage(ABC):
    notes: tuple[str, ...] = ()
    """What is not compared here, and where the guest's surroundings are not the user's."""

    @abstractmethod
    def run_original(
        self, seed: int, shift: int = 0, *, schedule: int = 0, callers_of: int | None = None
    ) -> Observation:
        """`shift` moves its heap and mappings by about that many bytes.

        The others are as in `Guest` and `Recording`, and mean nothing on the host.
        """

    @abstractmethod
    def run_rewritten(
        self, seed: int, *, schedule: int = 0, callers_of: int | None = None
    ) -> Observation: ...

    def coarse(self) -> "Stage":
        """The same, with a clock and random bytes that a few more readings do not change."""
        return self

    def obstacle(self) -> str | None:
        """Why the rewrite would not run here as it does where it lies."""
        return None

    def portable(self, run: Observation) -> Observation:
        """The run without the stage's own paths, to be compared with one on another engine."""
        return run

    def flaw(self, run: Observation) -> str | None:
        """Why the stage itself may have spoiled a run of the original."""
        return None


def make_stage(
    engine: Engine, guest: Guest, stdin: bytes, sides: tuple[ElfFile, Candidate], space: Path
) -> Stage:
    """`guest` is the original; `space` is a folder of ours that outlives the stage."""
    guest = replace(guest, known_as=guest.known_as or guest.program, writable=())
    kind = _ContainedStage if engine.contains_guest else _HostStage
    return kind(engine, guest, stdin, sides, space)


class _ContainedStage(Stage):
    """The engine keeps writes from the host by itself."""

    def __init__(
        self,
        engine: Engine,
        guest: Guest,
        stdin: bytes,
        sides: tuple[ElfFile, Candidate],
        space: Path,
    ) -> None:
        self._original, self._candidate = sides
        # A guest may read its own folder, so each side is given the other's too.
        self._homes = (guest.program.resolve().parent, sides[1].program.path.resolve().parent)
        self._guest = replace(guest, readable=(*guest.readable, *self._homes, *sides[1].readable))
        self._engine, self._stdin, self._space = engine, stdin, space
        self._runtimes = Modules(self._candidate, guest.sysroot).runtimes()

    def run_original(
        self, seed: int, shift: int = 0, *, schedule: int = 0, callers_of: int | None = None
    ) -> Observation:
        path = self._write_shifted(shift) if shift else self._original.path
        guest = replace(self._guest, program=path, seed=seed, mapping_gap=shift)
        return self._run(guest, schedule, callers_of)

    def run_rewritten(
        self, seed: int, *, schedule: int = 0, callers_of: int | None = None
    ) -> Observation:
        guest = replace(
            self._guest,
            program=self._candidate.program.path,
            environment={**self._guest.environment, **self._candidate.environment},
            seed=seed,
            profile=schedule == 0 and callers_of is None,
        )
        hook = self._candidate.hook
        return self._run(guest, schedule, callers_of, hook.relays() if hook else ())

    def coarse(self) -> Stage:
        stage = copy(self)
        stage._guest = replace(self._guest, coarse=True)
        return stage

    def _run(
        self, guest: Guest, schedule: int, callers_of: int | None, relays: tuple[Extent, ...] = ()
    ) -> Observation:
        recording = Recording(UNRECORDED, callers_of, self._runtimes, UNRECORDED_IN_RUNTIME, relays)
        guest = replace(guest, schedule=schedule, recording=recording)
        return run_guest(self._engine, guest, self._stdin)

    def obstacle(self) -> str | None:
        shared = origin_folders(self._original)
        for folder in origin_folders(self._candidate.program):
            ours, theirs = ((home / folder).resolve() for home in self._homes)
            if folder not in shared and not is_libraries_name(folder) and ours != theirs:
                return (
                    f"the rewrite looks for libraries in $ORIGIN/{folder}, which on this engine is"
                    " beside the original; put both in one folder, or use --engine qemu"
                )
        return None

    def _write_shifted(self, shift: int) -> Path:
        folder = self._space / "shifted"
        folder.mkdir(exist_ok=True)
        program = padded(self._original, shift)
        if loader := find_loader(program, self._guest.sysroot):
            # Whatever is placed next to the loader moves with its size.
            moved = folder / loader.name
            write_file(moved, padded(read_elf(loader), shift).data, executable=True)
            program = with_loader(program, moved)
        write_file(folder / "program", program.data, executable=True)
        return folder / "program"


class _HostStage(Stage):
    """Each run gets the same scratch folder, restored to how it began."""

    def __init__(
        self,
        engine: Engine,
        guest: Guest,
        stdin: bytes,
        sides: tuple[ElfFile, Candidate],
        space: Path,
    ) -> None:
        self._engine, self._stdin = engine, stdin
        self._original, self._candidate = sides
        self._known_as = guest.known_as or guest.program
        self._confined = landlock.can_confine()
        directory = self._directory = (guest.directory or Path()).resolve()
        scratch = Scratch(space, directory, guest.arguments, confined=self._confined)
        environment = {"TMPDIR": str(scratch.temporary), **guest.environment}
        if environment.get("HOME") == FIXED_ENVIRONMENT["HOME"]:
            environment["HOME"] = str(scratch.temporary)
        self._scratch = scratch
        self._present: Tree | None = None
        self._guest = replace(
            guest, arguments=scratch.arguments, environment=environment, directory=scratch.directory
        )
        self.notes = tuple(self._notes())

    def run_original(
        self, seed: int, shift: int = 0, *, schedule: int = 0, callers_of: int | None = None
    ) -> Observation:
        program = padded(self._original, shift) if shift else self._original
        # Linux and qemu both place mappings next to the room that they keep for the stack.
        stack = _LEAST_STACK_ROOM + shift if shift else resource.getrlimit(resource.RLIMIT_STACK)[0]
        with _inherited_limit(resource.RLIMIT_STACK, stack, may_raise=True):
            return self._run_side(program, replace(self._guest, seed=seed), rewritten=False)

    def run_rewritten(
        self, seed: int, *, schedule: int = 0, callers_of: int | None = None
    ) -> Observation:
        environment = {**self._guest.environment, **self._candidate.environment}
        guest = replace(self._guest, seed=seed, environment=environment)
        return self._run_side(self._candidate.program, guest, rewritten=True)

    def obstacle(self) -> str | None:
        output = self._candidate.hook and self._candidate.hook.output(self._directory)
        if not output or not self._confined or output.path == os.devnull:
            return None
        if Path(output.path).is_relative_to(self._directory) and not os.path.isabs(output.given):
            return None
        return (
            f"the plugin's output, {output.given}, lies outside the scratch copy; give it a"
            " relative path within the working directory, or use --engine unicorn"
        )

    def portable(self, run: Observation) -> Observation:
        def real(text: bytes) -> bytes:
            return self._scratch.real_text(text, self._known_as)

        files = {
            path.replace("$TMPDIR", "/tmp", 1): change._replace(content=real(change.content))
            for path, change in (run.files or {}).items()
        }
        return replace(run, stdout=real(run.stdout), stderr=real(run.stderr), files=files)

    def _run_side(self, program: ElfFile, guest: Guest, *, rewritten: bool) -> Observation:
        path, before = self._scratch.with_program(
            program, self._known_as, self._candidate.folders, rewritten=rewritten
        )
        present, self._present = self._present, None
        try:
            try:
                replace_tree(self._scratch.top, before, present)
            except OSError as error:
                raise LabError(f"cannot make a scratch copy: {error}; check TMPDIR") from None
            size = self._guest.limits.output + sum(len(e.state.content) for e in before.values())
            run = self._run(replace(guest, program=path), size + 1)
            return run if run.limit else self._with_files(run, before, size)
        except BadInput as error:
            raise BadInput(str(error).replace(str(path), str(program.path))) from None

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
            after = self._present = read_tree(self._scratch.top, budget, ours=True)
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
def _inherited_limit(kind: int, value: int, *, may_raise: bool = False) -> Iterator[None]:
    """Sets a limit of our own for as long as it takes to start a child."""
    soft, hard = resource.getrlimit(kind)
    most = hard if may_raise else soft
    resource.setrlimit(kind, (value if most == resource.RLIM_INFINITY else min(value, most), hard))
    try:
        yield
    finally:
        resource.setrlimit(kind, (soft, hard))
