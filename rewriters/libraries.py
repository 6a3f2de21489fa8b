"""Finds a program's libraries, by the rules of glibc's loader.

`$ORIGIN` means another place after a rewrite, so what `dlopen` could find through it comes along.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.sysroots import resolve_inside

C_LIBRARY = "libc.so.6"

_PARTS_OF_MUSL = ("libc.so", "libc.musl-")
"""Its loader is its C library too."""
_MAX_PLUGINS = 32
"""A folder with more libraries than this is not the program's own."""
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
    is_plugin: bool = False
    """Not loaded at start."""
    same_as: str | None = None
    """An earlier library's name, if this is another name for that file."""


@dataclass(frozen=True)
class _Module:
    name: str
    elf: ElfFile
    place: Path
    inherited: tuple[str, ...] = ()
    """An RPATH passes on to a library's own libraries; a RUNPATH does not."""

    @property
    def rpath(self) -> tuple[str, ...]:
        own = () if self.elf.runpath else _folders(self.elf.rpath, self.place)
        return (*own, *self.inherited)

    @property
    def folders(self) -> tuple[str, ...]:
        return _folders(self.elf.runpath, self.place) if self.elf.runpath else self.rpath


def find_libraries(program: ElfFile, sysroot: Path | None) -> list[Library]:
    """In load order and then the plugins, without the loader itself."""
    loader = Path(program.interpreter or "").name
    modules = _with_needs([], _Module(loader, program, program.path.resolve()), sysroot)
    at_start = len(modules)
    callers = [m.elf for m in modules if m.name != C_LIBRARY and b"dlopen\0" in m.elf.data]
    for owner in modules if callers else ():
        for path in _plugins(owner, callers):
            # What is no library, or lacks one, would not have loaded either.
            with suppress(BadInput):
                if all(path.name != module.name for module in modules):
                    elf = read_elf(path)
                    if elf.isa == program.isa and elf.position_independent and not elf.interpreter:
                        plugin = _Module(path.name, elf, path, owner.rpath)
                        modules += _with_needs(modules, plugin, sysroot)

    names: dict[Path, str] = {}
    libraries = []
    for number, module in enumerate(modules[1:], 1):
        name = module.name
        first = name if "/" in name else names.setdefault(module.place.resolve(), name)
        same_as = None if first == name else first
        libraries.append(Library(name, module.elf, number >= at_start, same_as))
    return libraries


def _with_needs(loaded: list[_Module], root: _Module, sysroot: Path | None) -> list[_Module]:
    """`root`, and what else must be loaded for it."""
    program = (loaded or [root])[0].elf
    seen = {module.name for module in (*loaded, root)}
    if "ld-musl-" in (program.interpreter or ""):
        seen |= {name for name in root.elf.needed if name.startswith(_PARTS_OF_MUSL)}
    added = [root]
    for module in added:
        for name in module.elf.needed:
            if name not in seen:
                seen.add(name)
                elf, place = _find(name, module.folders, program, sysroot)
                added.append(_Module(name, elf, place, module.rpath))
    return added


def _plugins(owner: _Module, callers: list[ElfFile]) -> Iterator[Path]:
    parts = (owner.elf.runpath or owner.elf.rpath or "").split(":")
    relative = ":".join(part for part in parts if part.startswith(("$ORIGIN", "${ORIGIN}")))
    for folder in map(Path, _folders(relative, owner.place)):
        paths = sorted({*folder.glob("*.so"), *folder.glob("*.so.*")})
        for path in paths:
            name = os.fsencode(path.name) + b"\0"
            if len(paths) <= _MAX_PLUGINS or any(name in caller.data for caller in callers):
                yield path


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
