"""Finds the libraries that a program loads at start, by the rules of glibc's loader."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.sysroots import resolve_inside

_SYSTEM_FOLDERS = (
    "/usr/local/lib/{triple}",
    "/usr/local/lib",
    "/lib/{triple}",
    "/usr/lib/{triple}",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
)


@dataclass(frozen=True)
class Library:
    name: str
    """As DT_NEEDED has it."""
    elf: ElfFile


def find_libraries(program: ElfFile, sysroot: Path | None) -> list[Library]:
    """In load order, without the loader itself."""
    seen = {Path(program.interpreter or "").name}
    found = []
    pending: list[tuple[ElfFile, Path, tuple[str, ...]]] = [(program, program.path.resolve(), ())]
    for elf, path, inherited in pending:
        # An RPATH passes on to a library's own libraries; a RUNPATH does not.
        rpath = inherited if elf.runpath else (*_folders(elf.rpath, path), *inherited)
        folders = _folders(elf.runpath, path) if elf.runpath else rpath
        for name in elf.needed:
            if name not in seen:
                seen.add(name)
                library, place = _find(name, folders, program, sysroot)
                found.append(Library(name, library))
                pending.append((library, place, rpath))
    return found


def _folders(search_path: str | None, owner: Path) -> tuple[str, ...]:
    origin = str(owner.parent)
    parts = search_path.split(":") if search_path else ()
    return tuple(p.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) or "." for p in parts)


def _candidates(
    name: str, folders: tuple[str, ...], triple: str, sysroot: Path | None
) -> Iterator[Path]:
    for path in [name] if "/" in name else (f"{folder}/{name}" for folder in folders):
        if sysroot and path.startswith("/"):
            yield resolve_inside(sysroot, path)
        yield Path(path)
    if sysroot and "/" not in name:
        for folder in _SYSTEM_FOLDERS:
            yield resolve_inside(sysroot, f"{folder.format(triple=triple)}/{name}")


def _find(
    name: str, folders: tuple[str, ...], program: ElfFile, sysroot: Path | None
) -> tuple[ElfFile, Path]:
    for path in _candidates(name, folders, program.isa.triple, sysroot):
        if path.is_file() and (library := read_elf(path)).isa == program.isa:
            return library, path.absolute()
    raise BadInput(
        f"{program.path}: needs {name}, which is not in {sysroot or 'any sysroot'};"
        " name one that has it with --sysroot, or make one with `rewritelab sysroot`"
    )
