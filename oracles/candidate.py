"""A rewrite that is to be judged: its program, its libraries, and what it needs to run."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from rewritelab.emu.program_headers import origin_folders
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.oracles.hook import Hook
from rewritelab.oracles.outside_rewriter import OutsideRewriter, fill_in
from rewritelab.rewriters.cache import cached_rewrite

Source = str | Path | OutsideRewriter
"""A SPEC, a file made earlier, or a command that makes one."""

LIBRARIES = ".libs"

_SECTION_TABLE_FIELDS = (slice(40, 48), slice(58, 64))
"""e_shoff; e_shentsize, e_shnum and e_shstrndx."""


@dataclass(frozen=True)
class Candidate:
    program: ElfFile
    folders: tuple[Path, ...] = ()
    """The folders of rewritten libraries beside it."""
    libraries: tuple[ElfFile, ...] = ()
    unchanged: bool = False
    """Whether it is sure to load nothing but what the original loads."""
    identical: bool = False
    """Unchanged, and the same file to the last byte."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """For this side alone."""
    readable: tuple[Path, ...] = ()
    unprotected: Mapping[str, str] = field(default_factory=dict)
    """The modules that the rewriter says it left alone: the reason, by path."""

    @cached_property
    def hook(self) -> Hook | None:
        return None if self.unchanged else Hook.of(self.program)


def make_candidate(
    original: ElfFile,
    source: Source,
    environment: Mapping[str, str],
    sysroot: Path | None,
    space: Path,
) -> Candidate:
    """Raises Refusal if the lab's rewriter does. What is made goes into `space`."""
    if isinstance(source, Path):
        return _from_file(original, source, environment)
    output = space / "rewritten/bin" / _output_name(original)
    output.parent.mkdir(parents=True)
    if isinstance(source, str):
        left = cached_rewrite(original.path, source, output, sysroot=sysroot)
        return replace(_from_file(original, output, environment), unprotected=left)
    outdir = space / "outdir"
    outdir.mkdir()
    values = source.run(original, output, outdir, sysroot)
    filled = {name: fill_in(value, values) for name, value in environment.items()}
    return replace(_from_file(original, output, filled), readable=(outdir,))


def is_libraries_name(folder: str) -> bool:
    return folder.endswith(LIBRARIES) and "/" not in folder


def _output_name(original: ElfFile) -> str:
    """One that a search path can hold, and whose folder of libraries hides none of the user's."""
    real = original.path.resolve()
    name = re.sub(r"[^\w.+-]", "_", real.name)
    while os.path.lexists(real.with_name(name + LIBRARIES)):
        name += "_"
    return name


def _from_file(original: ElfFile, file: Path, environment: Mapping[str, str]) -> Candidate:
    program = read_elf(file)
    if program.isa != original.isa:
        raise BadInput(
            f"{file}: is built for {program.isa}, and {original.path} for {original.isa};"
            " name a rewrite of that program"
        )
    shared = _searched(original)
    searched = [folder for folder in _searched(program) if folder not in shared]
    own = Path(f"{file.resolve()}{LIBRARIES}")
    unasked = [own] if program.interpreter and own.is_dir() and own not in shared else []
    folders = tuple(dict.fromkeys(searched + unasked))
    libraries = {}
    for path in (path for folder in folders for path in sorted(folder.glob("*"))):
        with suppress(BadInput):  # the loader will complain of it, if it is needed
            libraries[path.resolve()] = read_elf(path)
    # A static program has no loader to read the loader's variables.
    steered = any(program.interpreter or not name.startswith("LD_") for name in environment)
    unchanged = _loads_the_same(original, program) and not searched and not steered
    identical = unchanged and not environment and original.data == program.data
    return Candidate(program, folders, tuple(libraries.values()), unchanged, identical, environment)


def _searched(elf: ElfFile) -> list[Path]:
    names = filter(is_libraries_name, origin_folders(elf))
    return [path for name in names if (path := elf.path.resolve().with_name(name)).is_dir()]


def _loads_the_same(original: ElfFile, rewritten: ElfFile) -> bool:
    """Whether the files differ at most in what is never loaded, as after `strip`."""
    return original.segments == rewritten.segments and _loaded(original) == _loaded(rewritten)


def _loaded(elf: ElfFile) -> list[bytearray]:
    data = bytearray(elf.data)
    for part in _SECTION_TABLE_FIELDS:
        data[part] = bytes(part.stop - part.start)
    return [data[:64], *(data[s.offset : s.offset + s.file_size] for s in elf.segments)]
