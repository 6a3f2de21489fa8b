"""Checks that a guest can start, and finds its sysroot, in the same way for every engine."""

import os
from dataclasses import replace
from pathlib import Path

from rewritelab.emu.engine import Engine
from rewritelab.emu.guest import Guest
from rewritelab.emu.sysroots import find_sysroot, resolve_inside
from rewritelab.isa import Isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput, LabError


def prepare(engine: Engine, guest: Guest) -> tuple[Guest, Isa]:
    """The guest as `engine.launch` wants it. A dynamic one gets the default sysroot if need be."""
    elf = read_elf(guest.program)
    if elf.entry == 0:
        raise BadInput(f"{guest.program}: a shared library, not a program; name a program")
    if obstacle := engine.obstacle(elf.isa):
        raise LabError(obstacle)
    if not engine.contains_guest and not os.access(guest.program, os.X_OK):
        raise BadInput(f"{guest.program}: is not executable; allow it with chmod +x")
    if elf.interpreter:
        guest = replace(guest, sysroot=find_sysroot(elf.isa, guest.sysroot))
        _check_loader(guest, elf.isa, elf.interpreter)
    return guest, elf.isa


def _check_loader(guest: Guest, isa: Isa, name: str) -> None:
    places = [resolve_inside(guest.sysroot, name)] if guest.sysroot else []
    if guest.sysroot is None or not name.startswith(("/lib/", "/lib64/", "/usr/lib")):
        places.append(Path(guest.directory or ".", name))
    loader = next((place for place in places if os.path.isfile(place)), None)
    if loader is None:
        where = f"is not in {guest.sysroot}" if guest.sysroot else "was not found"
        raise BadInput(
            f"{guest.program}: its loader {name} {where}; "
            f"name a folder with {isa} libraries by --sysroot"
        )
    if (found := read_elf(loader).isa) != isa:
        raise BadInput(f"{loader}: a loader for {found}, not {isa}; choose another --sysroot")
