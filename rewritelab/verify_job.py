"""One `verify` as plain data, which can run itself and give the command that replays it."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import chdir, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import FIXED_ENVIRONMENT, Guest, Limits
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import read_stdin
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.oracles.candidate import Source
from rewritelab.oracles.outside_rewriter import OutsideRewriter
from rewritelab.oracles.verification import Comparison, Verification, verify

MAX_INLINE_STDIN = 30_000
"""Bytes. Escaped, they still fit Linux's 128 KiB for one argument."""

_ESCAPES = {b"\\": rb"\\", b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t"}
_UNESCAPES = {escape: byte for byte, escape in _ESCAPES.items()}


@dataclass(frozen=True)
class VerifyJob:
    """Takes exactly one of `defense`, `rewritten` and `rewriter`."""

    program: str
    """Also argv[0], to the letter."""
    arguments: tuple[str, ...] = ()
    defense: str | None = None
    rewritten: Path | None = None
    rewriter: str | None = None
    engines: tuple[str, ...] = ("unicorn",)
    stdin: bytes | Path = b""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the fixed environment."""
    rewritten_env: Mapping[str, str] = field(default_factory=dict)
    sysroot: Path | None = None
    readable: tuple[Path, ...] = ()
    compare: Comparison | None = None
    seed: int = 1
    timeout: float = 60
    max_mappings: int = Limits.mappings
    directory: Path | None = None
    """Where the guest and the rewriter start, and so does every relative path above."""
    name: str | None = None
    """A suite's name for it."""
    rewriter_directory: Path | None = None
    """Where the rewriter starts instead."""

    def run(self) -> list[Verification]:
        """One result for each engine. With a `directory`, this process goes there meanwhile."""
        source = self._source()
        engines = [find_engine(name) for name in dict.fromkeys(self.engines)]
        if not engines:
            raise BadInput("no engine is named; give at least one")
        if self.directory and not (self.directory.is_dir() and os.access(self.directory, os.X_OK)):
            raise BadInput(f"{self.directory}: is not a folder that can be entered")
        with chdir(self.directory) if self.directory else nullcontext():
            guest = Guest(
                Path(self.program),
                self.arguments,
                {**FIXED_ENVIRONMENT, **self.env},
                name=self.program,
                sysroot=find_sysroot(read_elf(Path(self.program)).isa, self.sysroot),
                readable=self.readable,
                seed=self.seed,
                limits=Limits(seconds=self.timeout, mappings=self.max_mappings),
            )
            stdin = self.stdin if isinstance(self.stdin, bytes) else read_stdin(_file(self.stdin))
            return verify(engines, guest, source, stdin, self.rewritten_env, self.compare)

    @property
    def command(self) -> list[str]:
        """Inline stdin over MAX_INLINE_STDIN fits no command line, and must be piped in again."""
        options = [word for option in self._options() for word in map(str, option)]
        stop = ["--"] if self.program.startswith("-") else []
        return ["rewritelab", "verify", *options, *stop, self.program, *self.arguments]

    @property
    def replay(self) -> str:
        return shlex.join(self.command)

    @property
    def inputs(self) -> list[Path]:
        """The files that it may read, which no report should replace."""
        stdin = self.stdin if isinstance(self.stdin, Path) else None
        names = (self.program, self.rewritten, stdin, *self.arguments)
        return [(self.directory or Path()) / name for name in names if name]

    def _source(self) -> Source:
        outside = None
        if self.rewriter is not None:
            outside = OutsideRewriter(self.rewriter, self.timeout, self.rewriter_directory)
        sources = [each for each in (self.defense, self.rewritten, outside) if each is not None]
        if len(sources) != 1:
            raise BadInput(
                "give exactly one of --defense SPEC, --rewritten FILE and --rewriter CMD,"
                " before PROGRAM"
            )
        return sources[0]

    def _options(self) -> Iterator[tuple[str, object]]:
        usual = VerifyJob(self.program)
        for option in ("directory", "defense", "rewritten", "rewriter", "compare", "seed"):
            if getattr(self, option) != getattr(usual, option):
                yield f"--{option}", getattr(self, option)
        if self.rewriter_directory:
            yield "--rewriter-directory", self.rewriter_directory
        if self.engines != usual.engines:
            yield from (("--engine", engine) for engine in self.engines)
        if sysroot := self.sysroot or os.environ.get("QEMU_LD_PREFIX"):
            yield "--sysroot", sysroot
        yield from (("--readable", folder) for folder in self.readable)
        for option, variables in (("--env", self.env), ("--rewritten-env", self.rewritten_env)):
            yield from ((option, f"{name}={value}") for name, value in variables.items())
        if self.timeout != usual.timeout:
            yield "--timeout", str(self.timeout).removesuffix(".0")
        if self.max_mappings != usual.max_mappings:
            yield "--max-mappings", self.max_mappings
        if isinstance(self.stdin, Path):
            yield "--stdin", _file(self.stdin)
        elif len(self.stdin) > MAX_INLINE_STDIN:
            yield "--stdin", "-"
        elif self.stdin:
            yield "--stdin-text", escape_stdin(self.stdin)


def escape_stdin(data: bytes) -> str:
    """Any bytes as one line of ASCII, for `--stdin-text`."""

    def escape(match: re.Match[bytes]) -> bytes:
        return _ESCAPES.get(match[0]) or rb"\x%02x" % match[0][0]

    return re.sub(rb"[^ -~]|\\", escape, data).decode()


def unescape_stdin(text: str) -> bytes:
    def unescape(match: re.Match[bytes]) -> bytes:
        if match[1]:
            return bytes([int(match[1], 16)])
        if match[0] not in _UNESCAPES:
            raise BadInput(r"--stdin-text knows only the escapes \n, \r, \t, \xNN and \\")
        return _UNESCAPES[match[0]]

    return re.sub(rb"\\(?:x([0-9a-fA-F]{2})|.?)", unescape, os.fsencode(text))


def _file(path: Path) -> str:
    """A lone dash would mean our own stdin."""
    return "./-" if str(path) == "-" else str(path)
