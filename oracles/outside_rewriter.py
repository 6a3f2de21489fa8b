"""Runs someone else's rewriter: a command line with placeholders, and no shell.

The line is split into words before any path is put in, so no path can add a word.
"""

import os
import re
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import write_file

_PLACEHOLDER = re.compile(r"\{(in|out|isa|sysroot|outdir)\}")
_KEPT_BYTES = 2000
_LOOK_SECONDS = 0.02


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
        words = self.words()
        source, hint = program.path.absolute(), ""
        if "{out}" not in self.command:
            # Such a command may well work in place, so it is kept from the user's file.
            source, hint = outdir / source.name, "; name its output with {out}"
            write_file(source, program.data, executable=True)
        values = {
            "in": str(source),
            "out": str(output),
            "isa": program.isa.name,
            "sysroot": str((sysroot or Path("/")).absolute()),
            "outdir": str(outdir),
        }
        failure, stderr = self._execute([fill_in(word, values) for word in words])
        failure = failure or _flaw_in_output(output, program, hint)
        if failure:
            said = stderr.decode(errors="backslashreplace").strip()
            shown = f"its stderr: {said}" if said else "its stderr was empty"
            raise BadInput(f"the rewriter {words[0]} {failure}; {shown}")
        return values

    def words(self) -> list[str]:
        try:
            words = shlex.split(self.command)
        except ValueError as error:
            raise BadInput(f"--rewriter cannot be split into words: {error}") from None
        if not words:
            raise BadInput("--rewriter is empty; give a command such as 'mytool {in} -o {out}'")
        return words

    def _execute(self, words: list[str]) -> tuple[str | None, bytes]:
        """How it failed, if it did, and the end of its stderr."""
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
            raise BadInput(f"the rewriter {words[0]} cannot be started: {error.strerror}") from None
        with process:
            try:
                ended, stderr = _watch(process, self.seconds or float("inf"))
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        if not ended:
            return f"did not end within the --timeout of {self.seconds:g} s", stderr
        if process.returncode < 0:
            return f"was killed by signal {-process.returncode}", stderr
        return (
            f"failed with exit status {process.returncode}" if process.returncode else None,
            stderr,
        )


def fill_in(text: str, values: Mapping[str, str]) -> str:
    """Other braces stay as they are."""
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


def _watch(process: subprocess.Popen[bytes], seconds: float) -> tuple[bool, bytes]:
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
        if ended or time.monotonic() >= deadline:
            return ended, kept


def _flaw_in_output(output: Path, program: ElfFile, hint: str) -> str | None:
    if not output.exists() or (output.is_file() and not output.stat().st_size):
        return f"wrote nothing{hint}"
    try:
        isa = read_elf(output).isa
    except BadInput as error:
        return f"wrote no program ({str(error).removeprefix(f'{output}: ')})"
    return None if isa == program.isa else f"wrote a program for {isa}, not {program.isa}"
