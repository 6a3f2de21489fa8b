"""Which of a rewrite's modules are protected, and which ones ran.

A loader that misses a rewritten library takes the original in silence. Only a profile shows it.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from rewritelab.emu.guest import Block, Extent
from rewritelab.emu.record import Record
from rewritelab.isa.elf import ElfFile
from rewritelab.isa.sysroots import HOST_ROOT, find_sysroot, resolve_inside
from rewritelab.oracles.candidate import Candidate
from rewritelab.oracles.copies import LINKED_RUNTIME
from rewritelab.oracles.coverage import (
    Coverage,
    blocks_by_module,
    measure_coverage,
    measure_sites,
    runtime_offsets,
)
from rewritelab.oracles.hook import lists_sites
from rewritelab.rewriters import read_manifest
from rewritelab.rewriters.report import Manifest

_Profile = Sequence[Block] | None


def find_loader(elf: ElfFile, sysroot: Path | None) -> Path | None:
    if elf.interpreter is None:
        return None
    inside = resolve_inside(find_sysroot(elf.isa, sysroot) or HOST_ROOT, elf.interpreter)
    return next((p.resolve() for p in (inside, Path(elf.interpreter)) if os.path.isfile(p)), None)


class Modules:
    def __init__(self, candidate: Candidate, sysroot: Path | None) -> None:
        self._candidate = candidate
        loader = find_loader(candidate.program, sysroot)
        self._loaders = [str(loader)] if loader else []
        self._listed: list[tuple[ElfFile, Manifest]] | None = None
        if candidate.unchanged:
            # Whatever its manifest says was protected, this rewrite did not do it.
            self._listed = []
        elif own := read_manifest(candidate.program):
            libraries = ((elf, read_manifest(elf)) for elf in candidate.libraries)
            self._listed = [(candidate.program, own), *((e, m) for e, m in libraries if m)]

    @property
    def defense(self) -> str | None:
        """As the program's manifest names it."""
        return self._listed[0][1].defense if self._listed else None

    def runtimes(self) -> tuple[Extent, ...]:
        hook = self._candidate.hook
        extents = (
            Extent(os.path.realpath(elf.path), part.start, part.stop)
            for elf, manifest in self._listed or ()
            for part in runtime_offsets(elf, manifest)
        )
        program = self._candidate.program
        linked = [
            Extent(os.path.realpath(program.path), part.offset, part.offset + part.file_size)
            for part in program.sections
            if part.name == LINKED_RUNTIME
        ]
        return (*extents, *linked, *(hook.own_code() if hook else ()))

    def coverage(self, profile: _Profile, record: Record | None = None) -> Coverage:
        coverage = measure_coverage(self._listed, profile, self._loaders)
        if not (self._listed and self._lists_sites()):
            return coverage
        reached = (
            {t.sender for t in record.tallies if t.site.module and t.sender} if record else None
        )
        return measure_sites(*self._listed[0], reached, coverage.instructions)

    def _lists_sites(self) -> bool:
        return bool(self._listed and lists_sites(self._listed[0][1]))

    def unprotected(self, profile: _Profile) -> dict[str, str]:
        """Those that the rewriter names, and any other that ran without a list of functions."""
        found = dict(self._candidate.unprotected)
        if self._listed and not self._lists_sites():
            # A rewriter that names what it left alone has spoken for the copies that it made too.
            named = self._candidate.libraries if found else ()
            files = (*named, *(elf for elf, _ in self._listed))
            known = {os.path.realpath(path) for path in (*found, *(str(f.path) for f in files))}
            if loader := self._candidate.program.interpreter:
                found.setdefault(loader, "it is the dynamic loader")
            for path in sorted({*blocks_by_module(profile or ())} - {*known, *self._loaders, ""}):
                found[path] = "it was not rewritten"
        return found

    def notes(self, profile: _Profile) -> Iterator[str]:
        libraries = self._candidate.libraries
        if profile is None:
            if libraries:
                yield "this engine cannot tell whether the rewritten libraries were the ones loaded"
            return
        ran = set(blocks_by_module(profile))
        others = sorted(
            ran - {os.path.realpath(e.path) for e in (self._candidate.program, *libraries)}
        )
        # Each of mvx's variants has rewritten libraries of its own, further down.
        folders = self._candidate.folders
        others = [path for path in others if not any(map(Path(path).is_relative_to, folders))]
        for library in libraries:
            name = library.path.name
            for path in others:
                if _is_version_of(Path(path), name):
                    when = " in some processes" if os.path.realpath(library.path) in ran else ""
                    yield f"the rewritten {name} was passed over{when} for the original, {path}"


def _is_version_of(path: Path, soname: str) -> bool:
    return path.name == soname or os.path.realpath(path.parent / soname) == str(path)
