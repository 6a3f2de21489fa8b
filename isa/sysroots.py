"""A sysroot is the folder that stands for / when a guest looks for its loader and libraries."""

import os
from contextlib import suppress
from pathlib import Path

from rewritelab.isa import Isa, host_isa
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput

HOST_ROOT = Path("/")

_MAX_LINKS = 40


def chosen_sysroot(given: Path | None) -> Path | None:
    """The one that the user asked for: the folder given, else QEMU_LD_PREFIX."""
    prefix = os.environ.get("QEMU_LD_PREFIX")
    if given is not None or not prefix:
        return given
    if not os.path.isdir(prefix):
        raise BadInput(f"QEMU_LD_PREFIX names {prefix}, which is not a folder; unset it")
    return Path(prefix)


def find_sysroot(isa: Isa, given: Path | None = None) -> Path | None:
    """The user's choice, else /usr/TRIPLE, else / for the host's own ISA."""
    if chosen := chosen_sysroot(given):
        return chosen
    # Cross binutils make this folder too, with no C library in it.
    cross = Path("/usr", isa.triple)
    if any(cross.glob("lib*/ld-*")):
        return cross
    return HOST_ROOT if isa == host_isa() else None


def find_glibc(isa: Isa, given: Path | None = None) -> ElfFile | None:
    """The C library of that sysroot, if it is glibc for this ISA and its loader is there too."""
    sysroot = find_sysroot(isa, given)
    if sysroot is None:
        return None
    names = (f"lib/{isa.triple}", "lib64", "lib")
    for folder in (*names, *(f"usr/{name}" for name in names)):
        with suppress(BadInput):
            library = read_elf(resolve_inside(sysroot, f"{folder}/libc.so.6"))
            loader = library.interpreter
            if library.isa == isa and loader and resolve_inside(sysroot, loader).is_file():
                return library
    return None


def resolve_inside(sysroot: Path, name: str) -> Path:
    """The host path of a guest's `name`. Absolute links and `..` stay inside the sysroot."""
    done: list[str] = []
    pending = name.split("/")
    links = 0
    while pending:
        part = pending.pop(0)
        here = sysroot.joinpath(*done, part)
        if part == "..":
            del done[-1:]
        elif part in ("", "."):
            continue
        elif links < _MAX_LINKS and os.path.islink(here):
            links += 1
            target = os.readlink(here)
            done = [] if target.startswith("/") else done
            pending[:0] = target.split("/")
        else:
            done.append(part)
    return sysroot.joinpath(*done)
