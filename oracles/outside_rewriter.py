"""Runs someone else's tool: a command line with placeholders, and no shell.

The line is split into words before any path is put in, so no path can add a word.
"""

import errno
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rewritelab.isa import Isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import write_file

_PLACEHOLDER = re.compile(r"\{(in|out|isa|triple|sysroot|outdir)\}")
_EXAMPLES = {"rewriter": "mytool {in} -o {out}", "compiler": "{triple}-gcc -O2"}
_KEPT_BYTES = 2000
_LOOK_SECONDS = 0.02


class ToolFailed(BadInput):
    """It started, and then failed, hung or wrote no program."""


@dataclass(frozen=True)
class Tool:
    command: str
    flag: str = "--rewriter"
    seconds: float | None = None
    limit_flag: str = "--timeout"
    stop: threading.Event | None = None
    """Ends it from another thread."""
    directory: Path | None = None

    def check(self, values: Mapping[str, str]) -> None:
        """Raises BadInput if there is no such command."""
        name = self.words(values)[0]
        if shutil.which(name) is None:
            code = errno.EACCES if os.path.exists(name) and "/" in name else errno.ENOENT
            raise self._unstartable(name, os.strerror(code))

    def run(
        self, values: Mapping[str, str], more: Sequence[str], flaw: Callable[[], str | None]
    ) -> None:
        """Raises ToolFailed if it fails, or if `flaw` then finds fault with its output."""
        failure, stderr = self.attempt(values, more)
        if failure := failure or flaw():
            said = stderr.decode(errors="backslashreplace").strip()
            shown = f"its stderr: {said}" if said else "its stderr was empty"
            raise ToolFailed(f"the {self._kind} {self.words(values)[0]} {failure}; {shown}")

    def attempt(self, values: Mapping[str, str], more: Sequence[str]) -> tuple[str | None, bytes]:
        """How it failed, if it did, and the end of its stderr."""
        words = [*self.words(values), *more]
        try:
            process = subprocess.Popen(
                words,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise self._unstartable(words[0], error.strerror) from None
        with process:
            try:
                ended, stderr = _watch(process, self.seconds or float("inf"), self.stop)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        if not ended:
            return f"did not end within the {self.limit_flag} of {self.seconds or 0:g} s", stderr
        if process.returncode < 0:
            return f"was killed by signal {-process.returncode}", stderr
        return (
            f"failed with exit status {process.returncode}" if process.returncode else None,
            stderr,
        )

    @property
    def _kind(self) -> str:
        return "rewriter" if self.flag == "--rewriter" else "compiler"

    def _unstartable(self, name: str, why: str | None) -> BadInput:
        return BadInput(f"the {self._kind} {name} cannot be started: {why}")

    def words(self, values: Mapping[str, str]) -> list[str]:
        try:
            words = shlex.split(self.command)
        except ValueError as error:
            raise BadInput(f"{self.flag} cannot be split into words: {error}") from None
        if not words:
            example = _EXAMPLES[self._kind]
            raise BadInput(f"{self.flag} is empty; give a command such as '{example}'")
        return [fill_in(word, values) for word in words]


@dataclass(frozen=True)
class OutsideRewriter:
    command: str
    seconds: float | None = None
    directory: Path | None = None
    """Where it starts; None for our working directory."""

    def run(
        self, program: ElfFile, output: Path, outdir: Path, sysroot: Path | None
    ) -> Mapping[str, str]:
        """Leaves a program at `output`, or raises BadInput. Gives the placeholders' values."""
        tool = Tool(self.command, seconds=self.seconds, directory=self.directory)
        return rewrite_with(tool, program, output, outdir, sysroot)

    def words(self) -> list[str]:
        return Tool(self.command).words({})


def rewrite_with(
    tool: Tool, program: ElfFile, output: Path, outdir: Path, sysroot: Path | None
) -> Mapping[str, str]:
    source, hint = program.path.absolute(), ""
    if "{out}" not in tool.command:
        # Such a command may well work in place, so it is kept from the user's file.
        source, hint = outdir / source.name, "; name its output with {out}"
        write_file(source, program.data, executable=True)
    values = target_values(program.isa, sysroot, outdir) | {"in": str(source), "out": str(output)}
    tool.run(values, (), lambda: flaw_in_output(output, program.isa, hint))
    return values


def target_values(isa: Isa, sysroot: Path | None, outdir: Path) -> dict[str, str]:
    """The placeholders that every tool has."""
    return {
        "isa": isa.name,
        "triple": isa.triple,
        "sysroot": str((sysroot or Path("/")).absolute()),
        "outdir": str(outdir),
    }


def fill_in(text: str, values: Mapping[str, str]) -> str:
    """Other braces stay as they are."""
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


def _watch(
    process: subprocess.Popen[bytes], seconds: float, stop: threading.Event | None
) -> tuple[bool, bytes]:
    """Does not wait for the pipe's end, which a child may hold, and leaves the process unreaped."""
    assert process.stderr
    deadline, kept = time.monotonic() + seconds, b""
    poll = select.poll()
    poll.register(process.stderr, select.POLLIN)
    while True:
        ended = bool(os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
        if poll.poll(0 if ended else _LOOK_SECONDS * 1000):
            data = os.read(process.stderr.fileno(), 1 << 20)
            kept = (kept + data)[-_KEPT_BYTES:]
            if not data:
                poll.unregister(process.stderr)
        if ended or time.monotonic() >= deadline or (stop and stop.is_set()):
            return ended, kept


def flaw_in_output(output: Path, wanted: Isa, hint: str = "") -> str | None:
    if not output.exists() or (output.is_file() and not output.stat().st_size):
        return f"wrote nothing{hint}"
    try:
        isa = read_elf(output).isa
    except BadInput as error:
        return f"wrote no program ({str(error).removeprefix(f'{output}: ')})"
    return None if isa == wanted else f"wrote a program for {isa}, not {wanted}"
